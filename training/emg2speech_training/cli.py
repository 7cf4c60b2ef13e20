"""The `emg2speech-train` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from emg2speech.command import PATH, SETTINGS, log, reporting_errors
from emg2speech_training.errors import CorpusError

if TYPE_CHECKING:
    from emg2speech_training.corpus import Split


@click.group(context_settings=SETTINGS)
@click.version_option(package_name="emg2speech")
def main() -> None:
    """Train EMG-to-speech models, and simulate data to train them on."""


@main.command()
@click.argument("corpus", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="Folder for best.pt and last.pt.")
@click.option("--recipe", default="small", show_default=True, help="small, demo, or a TOML file.")
@reporting_errors(extra="train")
def fit(corpus: Path, output: Path, recipe: str) -> None:
    """Train an encoder on the voiced utterances of CORPUS. Run it again to resume.

    \b
    Example:
      emg2speech-train fit my-corpus -o my-run
    """
    from emg2speech_training import trainer
    from emg2speech_training.corpus import Corpus
    from emg2speech_training.recipe import load_recipe

    best = trainer.fit(Corpus.read(corpus), load_recipe(recipe), output, log=log)
    log(f"Done. Next: emg2speech-export {best} -o BUNDLE")


@main.command()
@click.argument("corpus", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="Folder for vocoder.pt.")
@click.option("--steps", type=click.IntRange(1), default=4000, show_default=True)
@click.option("--encoder", type=PATH, metavar="CHECKPOINT", help="Also learn to sharpen this model's mels.")
@reporting_errors(extra="train")
def vocoder(corpus: Path, output: Path, steps: int, encoder: Path | None) -> None:
    """Train the light causal vocoder on the speech of CORPUS. Run it again to resume.

    \b
    Example:
      emg2speech-train vocoder my-corpus -o my-run --encoder my-run/best.pt
    """
    from emg2speech_training.corpus import Corpus
    from emg2speech_training.vocoder_trainer import fit_vocoder

    path = fit_vocoder(Corpus.read(corpus), output, steps=steps, encoder=encoder, log=log)
    log(f"Done. Next: emg2speech-export CHECKPOINT -o BUNDLE --vocoder {path}")


@main.command()
@click.option("-o", "--output", type=PATH, required=True, help="A new folder for the corpus.")
@click.option("--text", type=PATH, help="English sentences in UTF-8, one a line.")
@click.option("--random-sentences", "count", type=click.IntRange(0), default=0, help="Add N nonsense sentences.")
@click.option("--split", type=click.Choice(["train", "validation", "test"]), default="train", show_default=True)
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, show_default=True)
@reporting_errors(extra="train")
def simulate(output: Path, text: Path | None, count: int, split: "Split", seed: int) -> None:
    """Write a corpus of simulated EMG with speech and phone timings. Downloads a Piper voice once.

    \b
    Example:
      emg2speech-train simulate --text sentences.txt -o my-corpus
    """
    from emg2speech_training.simulator.sentences import random_sentences, read_sentences
    from emg2speech_training.simulator.simulate import simulate

    sentences = (read_sentences(text) if text else []) + (random_sentences(count, seed) if count else [])
    if not sentences:
        raise CorpusError("There are no sentences to simulate. Give --text or --random-sentences.")
    simulate(sentences, output, split=split, seed=seed)
    log(f"Wrote {len(sentences)} simulated utterances to {output}")
