"""Options that several commands take."""

import click

from emg2speech.command import PATH

SPLITS = click.Choice(["train", "validation", "test"])
split_file_option = click.option(
    "--split-file", type=PATH, help="For Gaddy's layout.  [default: testset_largedev.json]"
)
