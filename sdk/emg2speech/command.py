"""What the three commands share: an option, printing, and how they report a failure."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from emg2speech.errors import Emg2SpeechError
from emg2speech_engines.extras import missing_extra

PATH = click.Path(path_type=Path)
SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace a file that emg2speech did not write.")


def show(text: str) -> None:
    """A result, on standard output. A character that its encoding lacks is written as an escape."""
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(_harmless(text).encode(encoding, "backslashreplace").decode(encoding))


def log(message: str) -> None:
    """Standard output is kept for results."""
    click.echo(_harmless(message), err=True)


def as_cell(text: str) -> str:
    """Text that keeps to one cell of one line, such as a file's name."""
    return _escaped(r"[\t\n]", text)


def one_line(error: BaseException | str) -> str:
    return _harmless(" ".join(str(error).split()))


@contextmanager
def reporting_errors(*, extra: str | None = None) -> Iterator[None]:
    """Turn our errors, the system's, and a missing package of `extra`, into one line and exit status 1."""
    try:
        yield
    except Emg2SpeechError as error:
        raise click.ClickException(one_line(error)) from error
    except ModuleNotFoundError as error:
        if extra is None:
            raise
        raise click.ClickException(missing_extra("This", error, extra)) from error
    except MemoryError as error:
        raise click.ClickException("There is not enough memory. Close other programs, or use shorter input.") from error
    except BrokenPipeError:  # Click ends quietly, as other commands in a pipe do.
        raise
    except OSError as error:
        raise click.ClickException(one_line(error)) from error


def _harmless(text: str) -> str:
    """Names come from users' files, and a terminal would obey their control characters."""
    return _escaped(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]", text)


def _escaped(pattern: str, text: str) -> str:
    return re.sub(pattern, lambda found: found[0].encode("unicode_escape").decode(), text)
