"""Sound and plots carry a mark in their metadata, so that a command can tell them from the user's own files."""

import os
from pathlib import Path

from emg2speech.errors import OutputError

MARK = "emg2speech output"
_SEARCHED_BYTES = 16_384  # At each end. A PDF has its metadata last, and the other formats first.


def refuse_foreign(path: Path) -> None:
    """Raise if writing `path` would destroy something that we did not write."""
    try:
        if not path.is_file() or not path.stat().st_size or _is_marked(path):
            return
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}.") from error
    raise OutputError(f"{path} exists, and is not marked as our output. Name another output, or give --overwrite.")


def _is_marked(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(_SEARCHED_BYTES)
        file.seek(-len(head), os.SEEK_END)
        tail = file.read()
    return MARK.encode() in head or MARK.encode() in tail
