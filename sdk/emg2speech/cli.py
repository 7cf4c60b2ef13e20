"""The `emg2speech` command. Each subcommand imports what it needs, so that `--help` is instant."""

import sys
from pathlib import Path

import click

from emg2speech.command import PATH, SETTINGS, one_line, reporting_errors
from emg2speech.errors import Emg2SpeechError


@click.group(context_settings=SETTINGS)
@click.version_option(package_name="emg2speech")
def main() -> None:
    """Turn facial EMG into speech."""


@main.command()
@click.argument("files", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", required=True, metavar="PATH", help="A .wav or .flac file, or a folder.")
@click.option("--model", metavar="BUNDLE", help="A bundle's folder, or demo. See: emg2speech use --help")
@click.option("--engine", default="auto", show_default=True, metavar="NAME", help="auto or cpu.")
@click.option("--rate", type=float, metavar="HZ", help="The recordings' sample rate.")
@click.option("--units", metavar="UNIT", help="The recordings' unit: nV, uV, mV or V.")
@click.option("--mains", type=float, metavar="50|60", help="The mains frequency where they were recorded.")
@click.option("--format", "file_format", type=click.Choice(["wav", "flac"], case_sensitive=False), help="For a folder.")
@click.option("--threads", type=click.IntRange(1), metavar="N", help="CPU threads.  [default: every core]")
@reporting_errors()
def synth(
    files: tuple[Path, ...],
    output: str,
    model: str | None,
    engine: str,
    rate: float | None,
    units: str | None,
    mains: float | None,
    file_format: str | None,
    threads: int | None,
) -> None:
    """Speak .npy recordings. Rate, units and mains default to each file's sidecar, else to the model's.

    \b
    Examples:
      emg2speech synth examples/hello.npy -o hello.wav
      emg2speech synth day2/*.npy -o speech/ --model my-voice
    """
    from emg2speech import batch

    jobs, failed = batch.plan(files, output, file_format), False
    for result in batch.speak(
        jobs, model, engine=engine, threads=threads, options={"sample_rate": rate, "units": units, "mains_hz": mains}
    ):
        if isinstance(result, Emg2SpeechError):
            click.echo(f"Error: {one_line(result)}", err=True)
            failed = True
        else:
            click.echo(f"Wrote {result.job.target} ({result.seconds:.1f} s, model {result.model})", err=True)
    sys.exit(int(failed))


@main.command()
@click.argument("bundle", required=False)
@click.option("--forget", is_flag=True, help="Go back to having no chosen model.")
@reporting_errors()
def use(bundle: str | None, forget: bool) -> None:
    """Choose the model that synth takes by default, or show it.

    Without --model, synth takes $EMG2SPEECH_MODEL; else the demo, if the recording's sidecar says that it
    was simulated; else the bundle chosen here.
    """
    from emg2speech import model_choice

    if forget:
        if bundle:
            raise click.UsageError("Give a bundle or --forget, not both.")
        model_choice.forget()
    chosen = model_choice.remember(bundle) if bundle else model_choice.remembered()
    click.echo(f"Using {chosen}" if chosen else "No model is chosen. Choose one with: emg2speech use BUNDLE")


@main.command()
@click.argument("bundle")
@reporting_errors()
def inspect(bundle: str) -> None:
    """Verify a bundle's files, and show what it expects and what it holds."""
    from emg2speech.bundle import Bundle
    from emg2speech.report import describe

    opened = Bundle.open(bundle)
    click.echo(f"{bundle}: bundle format {opened.manifest.format_version}, {len(opened.manifest.sha256)} files verified")
    click.echo("\n".join(describe(opened.manifest)))
