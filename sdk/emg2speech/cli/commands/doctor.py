"""`emg2speech doctor`"""

import click

from emg2speech.command import reporting_errors, show


@click.command()
@click.argument("bundle", required=False)
@reporting_errors()
def doctor(bundle: str | None) -> None:
    """Try every engine, and say how to mend those that fail.

    They run BUNDLE's check, or the demo's.
    """
    from emg2speech.cli.diagnosis import report

    for line in report(bundle):
        show(line)
