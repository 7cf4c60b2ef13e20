"""`emg2speech inspect`"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from emg2speech.cli.commands.options import input_options, json_option, plot_option
from emg2speech.command import overwrite_option, reporting_errors, show

if TYPE_CHECKING:
    from emg2speech.recordings import InputOptions


@click.command(short_help="Describe a recording or a bundle.")
@click.argument("subject", metavar="FILE|BUNDLE")
@input_options
@plot_option
@json_option
@overwrite_option
@reporting_errors(extra="plot")
def inspect(
    subject: str, model: str | None, options: "InputOptions", plot: Path | None, as_json: bool, overwrite: bool
) -> None:
    """Describe a recording and its fit to the model, or verify a bundle.

    \b
    Examples:
      emg2speech inspect examples/hello.npy --plot hello.png
      emg2speech inspect lab.edf --model my-voice
      emg2speech inspect my-voice
    """
    from emg2speech.cli import inspection
    from emg2speech.storage import refuse_foreign

    if inspection.is_bundle(subject):
        if plot or model or any(value is not None for value in options.values()):
            raise click.ClickException(f"{subject} is a bundle, and takes no option but --json.")
        show(inspection.bundle_text(subject, as_json=as_json))
    else:
        if plot and not overwrite:
            refuse_foreign(plot)
        report = inspection.inspect_file(Path(subject), model, options, plot)
        show(json.dumps(asdict(report)) if as_json else str(report))
        sys.exit(bool(report.misfit))
