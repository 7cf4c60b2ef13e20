"""The `emg2speech` command. Each subcommand imports what it needs, so that `--help` is instant."""

import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from emg2speech.command import PATH, SETTINGS, log, one_line, reporting_errors
from emg2speech.errors import Emg2SpeechError


@click.group(context_settings=SETTINGS)
@click.version_option(package_name="emg2speech")
def main() -> None:
    """Turn facial EMG into speech."""


def _speaking_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `model`, `engine`, `threads`, and the input's `options`."""

    @click.option("--model", metavar="BUNDLE", help="A bundle's folder, or demo. See: emg2speech use --help")
    @click.option("--engine", default="auto", show_default=True, metavar="NAME", help="auto, cpu, cuda or tensorrt.")
    @click.option("--threads", type=click.IntRange(1, 1024), metavar="N", help="CPU threads.  [default: every core]")
    @click.option("--rate", type=float, metavar="HZ", help="The EMG's sample rate.")
    @click.option("--units", metavar="UNIT", help="The EMG's unit: nV, uV, mV or V.")
    @click.option("--mains", type=float, metavar="50|60", help="The mains frequency where it was recorded.")
    @wraps(command)
    def with_options(rate: float | None, units: str | None, mains: float | None, **others: Any) -> None:
        command(options={"sample_rate": rate, "units": units, "mains_hz": mains}, **others)

    return with_options


@main.command()
@click.argument("files", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", required=True, metavar="PATH", help="A .wav or .flac file, or a folder.")
@click.option("--format", "file_format", type=click.Choice(["wav", "flac"], case_sensitive=False), help="For a folder.")
@_speaking_options
@reporting_errors()
def synth(files: tuple[Path, ...], output: str, file_format: str | None, **speaking: Any) -> None:
    """Speak .npy recordings. Rate, units and mains default to each file's sidecar, else to the model's.

    \b
    Examples:
      emg2speech synth examples/hello.npy -o hello.wav
      emg2speech synth day2/*.npy -o speech/ --model my-voice
    """
    from emg2speech import batch

    failed = False
    for result in batch.speak(batch.plan(files, output, file_format), **speaking):
        if isinstance(result, Emg2SpeechError):
            log(f"Error: {one_line(result)}")
            failed = True
        else:
            log(f"Wrote {result.job.target} ({result.seconds:.1f} s, engine {result.engine}, model {result.model})")
    sys.exit(int(failed))


@main.command()
@click.argument("source")
@click.option("-o", "--output", metavar="FILE", help="A .wav or .flac file, or - for raw 16-bit.  [default: speakers]")
@click.option("--device", help="The speakers' name or number, from: python -m sounddevice")
@click.option("--gate/--no-gate", default=None, help="Silence while the face rests.  [default: on, but off for a file]")
@click.option(
    "--sample-format",
    type=click.Choice(["float32", "float64", "int16", "int32"]),
    default="float32",
    show_default=True,
    help="Of standard input.",
)
@_speaking_options
@reporting_errors(extra="live")
def live(source: str, output: str | None, **settings: Any) -> None:
    """Speak EMG as it arrives.

    SOURCE is lsl or lsl:NAME for a Lab Streaming Layer stream, - for interleaved samples on standard input,
    or a recording to replay in real time.

    \b
    Examples:
      emg2speech live examples/hello.npy
      emg2speech live lsl:obci_eeg1 --model my-voice
    """
    from emg2speech.live.command import speak_live

    speak_live(source, output, **settings)


@main.command()
@click.argument("bundle", required=False)
@click.option("--forget", is_flag=True, help="Go back to having no chosen model.")
@reporting_errors()
def use(bundle: str | None, forget: bool) -> None:
    """Choose the model that synth and live take by default, or show it.

    Without --model, they take $EMG2SPEECH_MODEL; else the demo, if the recording's sidecar says that it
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

    manifest = Bundle.open(bundle).manifest
    click.echo(f"{bundle}: bundle format {manifest.format_version}, {len(manifest.sha256)} files verified")
    click.echo("\n".join(describe(manifest)))


@main.command()
@click.argument("bundle", required=False)
@reporting_errors()
def doctor(bundle: str | None) -> None:
    """Try every engine on BUNDLE, or on the demo, and say how to mend those that fail."""
    from emg2speech.doctor import report

    for line in report(bundle):
        click.echo(line)
