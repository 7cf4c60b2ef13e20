"""Write a file or folder so that it appears whole or not at all."""

import ctypes
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from emg2speech.errors import OutputError

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


@contextmanager
def replacing(destination: Path) -> Iterator[Path]:
    """Yield a path to create. If the block succeeds, what it created takes `destination`'s place."""
    target = destination.resolve()
    try:
        if target.exists() and not (target.is_file() or target.is_dir()):
            raise OutputError(f"{destination} is a device or a pipe. Name an ordinary file.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".emg2speech-") as scratch:
            draft = Path(scratch, "new")
            yield draft
            _sync(draft)
            if target.exists():
                shutil.copymode(target, draft)
            if draft.is_dir() and target.is_dir():
                _swap_folders(draft, target, Path(scratch, "old"))
            else:
                draft.replace(target)
    except OutputError:
        raise
    except OSError as error:
        raise OutputError(f"Cannot write {destination}: {error.strerror or error}.") from error


def _sync(draft: Path) -> None:
    for path in (draft, *draft.rglob("*")):
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())


def _swap_folders(draft: Path, target: Path, aside: Path) -> None:
    # Linux swaps two names in one step, so that not even a kill finds the target missing.
    exchange = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if exchange and not exchange(_AT_FDCWD, bytes(draft), _AT_FDCWD, bytes(target), _RENAME_EXCHANGE):
        return
    try:
        target.rename(aside)
        draft.rename(target)
    finally:
        if not target.exists():
            aside.rename(target)
