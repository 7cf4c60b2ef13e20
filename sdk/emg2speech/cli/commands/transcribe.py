"""`emg2speech transcribe`"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from emg2speech.cli.commands.options import engine_option, input_options, json_option, threads_option
from emg2speech.command import PATH, as_cell, log, reporting_errors, show


@click.command(short_help="Write down what recordings say.")
@click.argument("files", nargs=-1, required=True, type=PATH)
@input_options
@engine_option
@threads_option
@json_option
@reporting_errors()
def transcribe(files: tuple[Path, ...], as_json: bool, **settings: Any) -> None:
    """Write down what recordings say: files, folders of them, or - for a pipe.

    With several, each line is a file's name, a tab, and its text.

    \b
    Example:
      emg2speech transcribe glasses.wav --model my-sonar
    """
    from emg2speech.cli.batch import transcripts
    from emg2speech.cli.jobs import recordings_in

    sources = recordings_in(files)
    with_names = len(sources) > 1 or files[0].is_dir()
    failed = False
    for result in transcripts(sources, **settings):
        if result.error:
            failed = True
            log(f"Error: {result.error}")
        if as_json:
            show(json.dumps(asdict(result)))
        elif result.text is not None:
            show(f"{as_cell(result.input)}\t{result.text}" if with_names else result.text)
    sys.exit(int(failed))
