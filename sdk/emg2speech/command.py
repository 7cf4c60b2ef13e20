"""What the three commands share: an option, and how they report a failure."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from emg2speech.errors import Emg2SpeechError
from emg2speech_engines.extras import missing_extra

PATH = click.Path(path_type=Path)
SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace a file that emg2speech did not write.")


def log(message: str) -> None:
    """Standard output is kept for results."""
    click.echo(message, err=True)


def one_line(error: BaseException | str) -> str:
    return " ".join(str(error).split())


@contextmanager
def reporting_errors(*, extra: str | None = None) -> Iterator[None]:
    """Turn our errors, and a missing package of `extra`, into one line and exit status 1."""
    try:
        yield
    except Emg2SpeechError as error:
        raise click.ClickException(one_line(error)) from error
    except ModuleNotFoundError as error:
        if extra is None:
            raise
        raise click.ClickException(missing_extra("This", error, extra)) from error
