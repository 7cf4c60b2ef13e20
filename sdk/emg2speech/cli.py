"""The `emg2speech` command. Each subcommand imports what it needs, so that `--help` is instant."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from emg2speech.command import PATH, SETTINGS, log, reporting_errors

if TYPE_CHECKING:
    from emg2speech.recording import InputOptions


@click.group(context_settings=SETTINGS)
@click.version_option(package_name="emg2speech")
def main() -> None:
    """Turn facial EMG into speech."""


def _input_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `model` and the input's `options`."""

    @click.option("--model", metavar="BUNDLE", help="A folder, hf://owner/name or demo. See: emg2speech use --help")
    @click.option("--channels", metavar="LIST", help="Names or positions from 0, in the model's order: 0-5,chin,7")
    @click.option("--rate", type=float, metavar="HZ", help="The EMG's sample rate.")
    @click.option("--units", metavar="UNIT", help="The EMG's unit: nV, uV, mV or V.")
    @click.option("--mains", type=float, metavar="50|60", help="The mains frequency where it was recorded.")
    @wraps(command)
    def with_options(
        channels: str | None, rate: float | None, units: str | None, mains: float | None, **others: Any
    ) -> None:
        command(options={"channels": channels, "sample_rate": rate, "units": units, "mains_hz": mains}, **others)

    return with_options


_engine = click.option(
    "--engine", default="auto", show_default=True, metavar="NAME", help="auto, cpu, openvino, cuda or tensorrt."
)
_threads = click.option("--threads", type=click.IntRange(1, 1024), metavar="N", help="[default: every core]")
_plot = click.option("--plot", type=PATH, metavar="PNG", help="Draw the EMG, mel and waveform.")
_json = click.option("--json", "as_json", is_flag=True, help="Print results as JSON, one object a line.")


@main.command()
@click.argument("files", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", required=True, metavar="PATH", help="A .wav or .flac file, a folder, or - for a pipe.")
@click.option("--format", "file_format", type=click.Choice(["wav", "flac"], case_sensitive=False), help="For a folder.")
@click.option("--output-rate", "rate_hz", type=click.IntRange(4000, 192000), metavar="HZ", help="[default: 22050]")
@_input_options
@_engine
@_threads
@_plot
@_json
@reporting_errors(extra="plot")
def synth(
    files: tuple[Path, ...], output: str, file_format: str | None, plot: Path | None, as_json: bool, **settings: Any
) -> None:
    """Speak recordings: files, folders of them, or - for a pipe.

    Rate, units and mains default to what the file or its sidecar says, else to the model's.

    \b
    Examples:
      emg2speech synth examples/hello.npy -o hello.wav
      emg2speech synth day2/ -o speech/ --model my-voice --json
      emg2speech synth lab.xdf --channels 0-7 -o - | aplay
    """
    from emg2speech import batch

    if as_json and output == "-":
        raise click.ClickException("--json and -o - both need standard output. Drop one of them.")
    jobs, failed = batch.plan(files, output, file_format, plot), False
    # On a terminal, a bar takes the place of a line for each of many files.
    as_bar = len(jobs) > 1 and sys.stderr.isatty()
    with click.progressbar(
        batch.speak(jobs, **settings), len(jobs), hidden=not as_bar, show_pos=True, file=sys.stderr
    ) as results:
        for result in results:
            failed |= bool(result.error)
            notes = [f"Warning: {warning}" for warning in result.warnings] + [f"Error: {result.error}"] * bool(
                result.error
            )
            if not (result.error or as_bar):
                notes.append(
                    f"Wrote {result.output} ({result.seconds:.1f} s, engine {result.engine}, model {result.model})"
                )
            for note in notes:
                log("\r\x1b[K" * as_bar + note)
            if as_json:
                click.echo(json.dumps(asdict(result)))
    sys.exit(int(failed))


@main.command()
@click.argument("files", nargs=-1, required=True, type=PATH)
@_input_options
@_engine
@_threads
@_json
@reporting_errors()
def transcribe(files: tuple[Path, ...], as_json: bool, **settings: Any) -> None:
    """Write down what recordings say: files, folders of them, or - for a pipe.

    With several, each line is a file's name, a tab, and its text.

    \b
    Example:
      emg2speech transcribe glasses.wav --model my-sonar
    """
    from emg2speech import batch

    sources, failed = batch.recordings_in(files), False
    for result in batch.transcribe(sources, **settings):
        if result.error:
            failed = True
            log(f"Error: {result.error}")
        if as_json:
            click.echo(json.dumps(asdict(result)))
        elif not result.error:
            click.echo(f"{result.input}\t" * (len(sources) > 1 or files[0].is_dir()) + str(result.text))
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
@_input_options
@_engine
@_threads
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
    """Choose the model that synth, transcribe and live take by default, or show it.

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
@click.argument("subject", metavar="FILE|BUNDLE")
@_input_options
@_plot
@_json
@reporting_errors(extra="plot")
def inspect(subject: str, model: str | None, options: "InputOptions", plot: Path | None, as_json: bool) -> None:
    """Describe a recording and its fit to the model, or verify a bundle.

    \b
    Examples:
      emg2speech inspect examples/hello.npy --plot hello.png
      emg2speech inspect lab.edf --model my-voice
      emg2speech inspect my-voice
    """
    from emg2speech import inspection

    if inspection.is_bundle(subject):
        if plot or model or any(value is not None for value in options.values()):
            raise click.ClickException(f"{subject} is a bundle, and takes no option but --json.")
        click.echo(inspection.bundle_text(subject, as_json=as_json))
    else:
        report = inspection.inspect_file(Path(subject), model, options, plot)
        click.echo(json.dumps(asdict(report)) if as_json else str(report))
        sys.exit(bool(report.misfit))


@main.command()
@click.argument("bundle", required=False)
@reporting_errors()
def doctor(bundle: str | None) -> None:
    """Try every engine, and say how to mend those that fail.

    They run BUNDLE's check, or the demo's.
    """
    from emg2speech.doctor import report

    for line in report(bundle):
        click.echo(line)


@main.command()
@click.argument("bundle")
@click.option("--engine", "engines", multiple=True, metavar="NAME", help="Give it once for each.  [default: all]")
@click.option("--seconds", type=click.FloatRange(0.1, 600), default=5.0, show_default=True, help="Of synthetic input.")
@click.option("--recording", default="", metavar="FILE", help="In its place. A unit model needs real speech.")
@_threads
@_json
@reporting_errors()
def bench(
    bundle: str, engines: tuple[str, ...], seconds: float, recording: str, threads: int | None, as_json: bool
) -> None:
    """Time BUNDLE on each engine, stage by stage.

    \b
    Example:
      emg2speech bench demo --engine cpu --json
    """
    import msgspec

    from emg2speech import bench
    from emg2speech_engines.graph import usable_cores

    results = list(bench.bench(bundle, engines, threads or usable_cores(), seconds, recording))
    click.echo(msgspec.json.Encoder().encode_lines(results).decode().rstrip() if as_json else bench.table(results))
    sys.exit((any if engines else all)(result.error for result in results))
