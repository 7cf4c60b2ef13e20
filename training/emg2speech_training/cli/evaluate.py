"""`emg2speech-train evaluate`"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from emg2speech.command import PATH, log, overwrite_option, reporting_errors, show
from emg2speech_training.cli.options import SPLITS, split_file_option

if TYPE_CHECKING:
    from emg2speech_training.evaluation.judges import Judges
    from emg2speech_training.evaluation.selection import Selection


@click.command()
@click.argument("bundles", metavar="BUNDLE...", nargs=-1, required=True)
@click.argument("corpus", metavar="CORPUS...", type=PATH)
@click.option("-o", "--output", type=PATH, default="evaluation", show_default=True, help="Folder for JSON and HTML.")
@click.option("--split", type=SPLITS, default="test", show_default=True)
@click.option("--mode", type=click.Choice(["voiced", "silent"]), help="[default: silent if each corpus has such rows]")
@click.option("--recognizer", default="openai/whisper-base", show_default=True, help="A hub model, a folder, or none.")
@click.option("--nisqa", is_flag=True, help="Add NISQA-MOS. Downloads its non-commercial weights from GitHub once.")
@split_file_option
@overwrite_option
@reporting_errors(extra="train")
def evaluate(
    bundles: Sequence[str],
    corpus: Path,
    output: Path,
    split: str,
    mode: str | None,
    recognizer: str,
    nisqa: bool,
    split_file: Path | None,
    overwrite: bool,
) -> None:
    """Measure bundles side by side, on each CORPUS and on all of them pooled.

    Each bundle is tested against the first, sentence by sentence.

    \b
    Examples:
      emg2speech-train evaluate my-voice other-voice my-corpus -o comparison
      emg2speech-train evaluate my-voice monday tuesday
    """
    from emg2speech.bundles import Bundle
    from emg2speech.storage import refuse_foreign
    from emg2speech_training.corpora.pool import open_each
    from emg2speech_training.evaluation.judges import Judges
    from emg2speech_training.evaluation.report import PAGE, RESULTS, compare
    from emg2speech_training.evaluation.selection import select

    if not overwrite:
        refuse_foreign(output / RESULTS)
        refuse_foreign(output / PAGE)
    bundles, corpora = _sorted_out(bundles, corpus)
    selections = select(open_each(corpora, split_file), split, mode)
    manifests = [Bundle.open(bundle).manifest for bundle in bundles]
    judges = _judges(selections, recognizer, nisqa) if any(manifest.speaks for manifest in manifests) else Judges()
    report, speech = compare(bundles, selections, judges)
    show(str(report))
    report.write(output, speech)
    log(f"Wrote {output / RESULTS} and {output / PAGE}")


def _sorted_out(names: Sequence[str], last: Path) -> tuple[list[str], list[Path]]:
    """The first argument is a bundle, and the last a corpus. Those between are known by their files."""
    from emg2speech.bundles import MANIFEST
    from emg2speech_training.corpora.detect import is_corpus

    bundles = [names[0]]
    corpora = []
    for name in names[1:]:
        if is_corpus(Path(name)) and not (Path(name) / MANIFEST).exists():
            corpora.append(Path(name))
        else:
            bundles.append(name)
    return bundles, [*corpora, last]


def _judges(selections: Sequence["Selection"], recognizer: str, nisqa: bool) -> "Judges":
    from emg2speech_training.evaluation.judges import Judges
    from emg2speech_training.evaluation.recognition import Listener

    quality = None
    if nisqa:
        with reporting_errors(extra="nisqa"):
            from emg2speech_training.evaluation.nisqa import Nisqa
        quality = Nisqa().score
    if recognizer == "none":
        return Judges(nisqa=quality)
    for selection in selections:
        selection.check_language()
    return Judges(Listener(recognizer, selections[0].corpus.rig.language), quality)
