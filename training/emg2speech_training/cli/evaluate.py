"""`emg2speech-train evaluate`"""

from pathlib import Path

import click

from emg2speech.command import PATH, log, overwrite_option, reporting_errors, show
from emg2speech_training.cli.options import SPLITS, split_file_option
from emg2speech_training.errors import CorpusError


@click.command()
@click.argument("bundles", metavar="BUNDLE...", nargs=-1, required=True)
@click.argument("corpus", type=PATH)
@click.option("-o", "--output", type=PATH, default="evaluation", show_default=True, help="Folder for JSON and HTML.")
@click.option("--split", type=SPLITS, default="test", show_default=True)
@click.option("--mode", type=click.Choice(["voiced", "silent"]), help="[default: silent if the split has such rows]")
@click.option("--recognizer", default="openai/whisper-base", show_default=True, help="A hub model, a folder, or none.")
@split_file_option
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
