"""`emg2speech synth`"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from emg2speech.cli.commands.options import (
    engine_option,
    input_options,
    json_option,
    plot_option,
    threads_option,
)
from emg2speech.command import PATH, as_cell, log, overwrite_option, reporting_errors, show

_CLEAR_LINE = "\r\x1b[K"


@click.command()
@click.argument("files", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", required=True, metavar="PATH", help="A .wav or .flac file, a folder, or - for a pipe.")
@click.option("--format", "file_format", type=click.Choice(["wav", "flac"], case_sensitive=False), help="For a folder.")
@click.option("--output-rate", "rate_hz", type=click.IntRange(4000, 192000), metavar="HZ", help="[default: 22050]")
@input_options
@engine_option
@threads_option
@plot_option
@json_option
@overwrite_option
@reporting_errors(extra="plot")
def synth(
    files: tuple[Path, ...],
    output: str,
    file_format: str | None,
    plot: Path | None,
    as_json: bool,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Speak recordings: files, folders of them, or - for a pipe.

    Rate, units and mains default to what the file or its sidecar says, else to the model's.

    \b
    Examples:
      emg2speech synth examples/hello.npy -o hello.wav
      emg2speech synth day2/ -o speech/ --model my-voice --json
      emg2speech synth lab.xdf --channels 0-7 -o - | aplay
    """
    from emg2speech.cli.jobs import plan

    if as_json and output == "-":
        raise click.ClickException("--json and -o - both need standard output. Drop one of them.")
    jobs = plan(files, output, file_format, plot, overwrite=overwrite)

    from emg2speech.cli.batch import speak  # Only now, so that a mistake is reported without loading an engine.

    failed = False
    # On a terminal, a bar takes the place of a line for each of many files.
    as_bar = len(jobs) > 1 and sys.stderr.isatty()
    spoken = speak(jobs, **settings)
    with click.progressbar(spoken, len(jobs), hidden=not as_bar, show_pos=True, file=sys.stderr) as results:
        for result in results:
            notes = [f"Warning: {warning}" for warning in result.warnings]
            if result.error:
                failed = True
                notes.append(f"Error: {result.error}")
            elif not as_bar:
                notes.append(
                    f"Wrote {result.output} ({result.seconds:.1f} s, engine {result.engine}, model {result.model})"
                )
            for note in notes:
                if as_bar:
                    click.echo(_CLEAR_LINE, err=True, nl=False)
                log(as_cell(note))
            if as_json:
                show(json.dumps(asdict(result)))
    sys.exit(int(failed))
