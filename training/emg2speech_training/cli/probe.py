"""`emg2speech-train probe`"""

from pathlib import Path

import click

from emg2speech.command import PATH, log, overwrite_option, reporting_errors, show
from emg2speech_training.cli.options import split_file_option


@click.command()
@click.argument("corpus", type=PATH)
@click.option("-o", "--output", type=PATH, default="probe", show_default=True, help="Folder for JSON and a plot.")
@click.option(
    "--speech-model", default="facebook/hubert-base-ls960", show_default=True, help="A hub model, a folder, or none."
)
@click.option(
    "--minutes", type=click.FloatRange(0, 30), default=3, show_default=True, help="Of speech for the speech model."
)
@click.option("--mode", type=click.Choice(["voiced", "silent"]), help="[default: voiced if the corpus has such rows]")
@split_file_option
@overwrite_option
@reporting_errors(extra="train")
def probe(
    corpus: Path,
    output: Path,
    speech_model: str,
    minutes: float,
    mode: str | None,
    split_file: Path | None,
    overwrite: bool,
) -> None:
    """Test whether the EMG of CORPUS carries speech, before any training.

    It predicts each channel's power from each layer of a speech model, and clusters repeated gestures or phones.

    \b
    Example:
      emg2speech-train probe my-corpus -o my-probe
    """
    import msgspec

    from emg2speech.storage import refuse_foreign, write_whole
    from emg2speech_training.corpora.detect import open_corpus
    from emg2speech_training.probe.findings import probe
    from emg2speech_training.probe.plot import save_plot

    results = output / "probe.json"
    picture = output / "probe.png"
    if not overwrite:
        refuse_foreign(results)
        refuse_foreign(picture)
    named = None if speech_model == "none" else speech_model
    findings, trials = probe(open_corpus(corpus, split_file), mode=mode, speech_model=named, minutes=minutes)
    show(str(findings))
    write_whole(results, msgspec.json.format(msgspec.json.encode(findings)))
    save_plot(picture, findings, trials)
    log(f"Wrote {results} and {picture}")
