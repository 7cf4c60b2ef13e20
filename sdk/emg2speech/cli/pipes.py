"""`-` in place of a file."""

import sys
from pathlib import Path

from emg2speech.errors import OutputError
from emg2speech.recordings import InputOptions, Recording
from emg2speech.storage import write_all

PIPE = Path("-")


def read_path(path: Path, options: InputOptions) -> Recording:
    return Recording.load(sys.stdin.buffer if path == PIPE else path, **options)


def refuse_terminal() -> None:
    if sys.stdout.isatty():
        raise OutputError("Standard output is a terminal. Pipe it into a player, or name a file.")


def write_to_pipe(content: bytes | memoryview) -> None:
    refuse_terminal()
    try:
        write_all(sys.stdout.buffer, content)
        sys.stdout.buffer.flush()
    except OSError as error:
        raise OutputError(f"Cannot write to standard output: {error.strerror}.") from error
