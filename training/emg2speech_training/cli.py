"""The `emg2speech-train` command."""

import shlex
from pathlib import Path
from typing import Any

import click

from emg2speech.command import PATH, SETTINGS, log, overwrite_option, reporting_errors, show
from emg2speech_export.language.options import language_options
from emg2speech_training.errors import CorpusError


@click.group(context_settings=SETTINGS)
@click.version_option(package_name="emg2speech")
def main() -> None:
    """Train and evaluate EMG-to-speech models, and simulate data to train them on."""


_SPLITS = click.Choice(["train", "validation", "test"])
_split_file = click.option("--split-file", type=PATH, help="For Gaddy's layout.  [default: its only testset*.json]")


@main.command()
@click.argument("corpora", metavar="CORPUS...", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="Folder for best.pt, last.pt, curves and features.")
@click.option("--recipe", default="small", show_default=True, help="A name, as in docs/training.md, or a TOML file.")
@click.option("--epochs", type=click.IntRange(1, 1_000_000), help="In place of the recipe's.")
@click.option("--init", "initial", type=PATH, metavar="CHECKPOINT", help="Fine-tune this model.")
@_split_file
@reporting_errors(extra="train")
def fit(
    corpora: tuple[Path, ...],
    output: Path,
    recipe: str,
    epochs: int | None,
    initial: Path | None,
    split_file: Path | None,
) -> None:
    """Train an encoder on each CORPUS together. Run it again to resume.

    \b
    Examples:
      emg2speech-train fit my-corpus -o my-run
      emg2speech-train fit monday tuesday -o my-run --recipe words
      emg2speech-train fit day2 -o day2-run --recipe fine-tune --init my-run/best.pt
      torchrun --nproc-per-node 2 --no-python emg2speech-train fit gaddy -o run --recipe cgs-ets
    """
    import msgspec

    from emg2speech_training import trainer
    from emg2speech_training.corpora.pool import open_corpora
    from emg2speech_training.recipes import load_recipe

    settings = load_recipe(recipe)
    settings = msgspec.structs.replace(settings, epochs=epochs or settings.epochs)
    path = trainer.fit(open_corpora(corpora, split_file), settings, output, initial=initial, log=log)
    log(f"Done. Next: emg2speech-export {shlex.quote(str(path))} -o BUNDLE")


@main.command()
@click.argument("source", metavar="BUNDLE_OR_RUN", type=PATH)
@click.argument("corpus", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="BUNDLE", help="The folder to write.")
@click.option("--recipe", default="words-calibrate", show_default=True, help="Or a TOML file that changes it.")
@language_options
@reporting_errors(extra="train")
def calibrate(source: Path, corpus: Path, output: Path, recipe: str, **options: Any) -> None:
    """Fit a word model to today's electrodes, from about 20 sentences in CORPUS, voiced or silent.

    A bundle keeps its words and its voice, unless any of the options below chooses them anew.

    \b
    Example:
      emg2speech-train calibrate my-words this-morning -o today
    """
    from emg2speech_training.calibration import calibrate
    from emg2speech_training.corpora.detect import open_corpus
    from emg2speech_training.recipes import WordRecipe, load_recipe

    settings = load_recipe(recipe, "words-calibrate")
    if not isinstance(settings, WordRecipe):
        raise click.ClickException(f"The recipe {recipe} is not for a word model. Give it to fit.")
    show(str(calibrate(source, open_corpus(corpus), output, settings, options, log)))
    log(f"Wrote {output}")


@main.command()
@click.argument("corpus", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="Folder for best.pt, last.pt and curves.")
@click.option("--encoder", type=PATH, required=True, metavar="CHECKPOINT", help="The unit model that it is for.")
@click.option("--recipe", default="unit-decoder", show_default=True, help="Or a TOML file that changes it.")
@_split_file
@reporting_errors(extra="train")
def decoder(corpus: Path, output: Path, encoder: Path, recipe: str, split_file: Path | None) -> None:
    """Train the decoder from units to mel, on the text of CORPUS. Run it again to resume.

    \b
    Example:
      emg2speech-train decoder my-corpus -o my-decoder --encoder my-run/best.pt
    """
    from emg2speech_training import trainer
    from emg2speech_training.corpora.detect import open_corpus
    from emg2speech_training.recipes import DecoderRecipe, load_recipe

    settings = load_recipe(recipe, "unit-decoder")
    if not isinstance(settings, DecoderRecipe):
        raise click.ClickException(f"The recipe {recipe} is for an encoder. Give it to fit.")
    path = trainer.fit(open_corpus(corpus, split_file), settings, output, initial=encoder, log=log)
    log(f"Done. Next: emg2speech-export {shlex.quote(str(encoder))} -o BUNDLE --unit-decoder {shlex.quote(str(path))}")


@main.command()
@click.argument("corpus", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="Folder for vocoder.pt.")
@click.option("--steps", type=click.IntRange(1), default=4000, show_default=True)
@click.option("--encoder", type=PATH, metavar="CHECKPOINT", help="Learn to sharpen this model's mels.")
@click.option("--hifigan", type=PATH, metavar="GENERATOR", help="Fine-tune this, in place of the light vocoder.")
@_split_file
@reporting_errors(extra="train")
def vocoder(
    corpus: Path, output: Path, steps: int, encoder: Path | None, hifigan: Path | None, split_file: Path | None
) -> None:
    """Train the light causal vocoder on the speech of CORPUS, or fine-tune HiFi-GAN. Run it again to resume.

    \b
    Example:
      emg2speech-train vocoder my-corpus -o my-run --encoder my-run/best.pt
    """
    from emg2speech_training.corpora.detect import open_corpus
    from emg2speech_training.vocoders.trainer import fit_vocoder

    path = fit_vocoder(open_corpus(corpus, split_file), output, steps=steps, encoder=encoder, hifigan=hifigan, log=log)
    log(f"Done. Next: emg2speech-export CHECKPOINT -o BUNDLE --vocoder {shlex.quote(str(path))}")


@main.command()
@click.argument("bundles", metavar="BUNDLE...", nargs=-1, required=True)
@click.argument("corpus", type=PATH)
@click.option("-o", "--output", type=PATH, default="evaluation", show_default=True, help="Folder for JSON and HTML.")
@click.option("--split", type=_SPLITS, default="test", show_default=True)
@click.option("--mode", type=click.Choice(["voiced", "silent"]), help="[default: silent if the split has such rows]")
@click.option("--recognizer", default="openai/whisper-base", show_default=True, help="A hub model, a folder, or none.")
@_split_file
@overwrite_option
@reporting_errors(extra="train")
def evaluate(
    bundles: tuple[str, ...],
    corpus: Path,
    output: Path,
    split: str,
    mode: str | None,
    recognizer: str,
    split_file: Path | None,
    overwrite: bool,
) -> None:
    """Measure bundles on CORPUS, side by side.

    \b
    Example:
      emg2speech-train evaluate my-voice other-voice my-corpus -o comparison
    """
    from emg2speech.bundles import Bundle
    from emg2speech.storage import refuse_foreign
    from emg2speech_training.corpora.detect import open_corpus
    from emg2speech_training.evaluation.evaluate import evaluate, recorded_speech
    from emg2speech_training.evaluation.recognition import Listener
    from emg2speech_training.evaluation.report import PAGE, RESULTS, Report

    if not overwrite:
        refuse_foreign(output / RESULTS)
        refuse_foreign(output / PAGE)
    opened = open_corpus(corpus, split_file)
    in_split = [row for row in opened.utterances if row.split == split]
    mode = mode or ("silent" if any(row.mode == "silent" for row in in_split) else "voiced")
    rows = [row for row in in_split if row.mode == mode]
    if not rows:
        raise CorpusError(f"{corpus} has no {mode} rows in the {split} split. Give another --split or --mode.")
    manifests = [Bundle.open(bundle).manifest for bundle in bundles]
    speaks = any(manifest.speaks for manifest in manifests)
    # Words in a stock voice have nothing of a recording's sound or timing to compare with it.
    recorded = recorded_speech(opened, rows) if any(each.speaks and not each.voice for each in manifests) else []
    named = recognizer if speaks and recognizer != "none" else None
    listener = Listener(named, opened.rig.language) if named else None
    evaluations, spoken = zip(*(evaluate(bundle, opened, rows, recorded, listener) for bundle in bundles), strict=True)
    report = Report(corpus.resolve().name, f"{len(rows)} {mode} {split} rows", named, evaluations)
    show(str(report))
    report.write(output, recorded, spoken)
    log(f"Wrote {output / RESULTS} and {output / PAGE}")


@main.command()
@click.option("-o", "--output", type=PATH, required=True, help="A new folder for the corpus.")
@click.option("--text", type=PATH, help="English sentences in UTF-8, one a line.")
@click.option("--random-sentences", "count", type=click.IntRange(0), default=0, help="Add N nonsense sentences.")
@click.option("--common-words", is_flag=True, help="Make that nonsense from about 200 common words only.")
@click.option("--rig", type=click.Choice(["emg", "array", "glasses"]), default="emg", show_default=True)
@click.option("--voice", default="en_US-ljspeech-medium", show_default=True, help="Piper's, for speech and timings.")
@click.option("--split", type=_SPLITS, default="train", show_default=True)
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, show_default=True)
@reporting_errors(extra="train")
def simulate(output: Path, text: Path | None, count: int, common_words: bool, seed: int, **settings: Any) -> None:
    """Write a simulated corpus. Downloads a Piper voice once.

    The rig is emg: 8 channels at 1000 Hz, with speech and phone timings; array: 31 channels at 5000 Hz, silent,
    with text only; or glasses: two microphones that hear ultrasonic echoes, voiced and silent, with text only.

    \b
    Example:
      emg2speech-train simulate --text sentences.txt -o my-corpus
    """
    from emg2speech_training.simulator.sentences import random_sentences, read_sentences
    from emg2speech_training.simulator.simulate import simulate

    sentences = read_sentences(text) if text else []
    sentences += random_sentences(count, seed, only_common=common_words) if count else []
    if not sentences:
        raise CorpusError("There are no sentences to simulate. Give --text or --random-sentences.")
    simulate(sentences, output, seed=seed, **settings)
    log(f"Wrote {len(sentences)} simulated utterances to {output}")
