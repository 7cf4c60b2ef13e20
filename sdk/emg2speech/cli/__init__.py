"""The `emg2speech` command."""

import click

from emg2speech.cli.commands import COMMANDS
from emg2speech.command import SETTINGS


@click.group(commands=COMMANDS, context_settings=SETTINGS)
@click.version_option(package_name="emg2speech")
def main() -> None:
    """Turn facial EMG into speech."""
