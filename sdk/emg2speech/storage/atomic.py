"""Write a file or folder so that it appears whole or not at all."""

import ctypes
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO

from emg2speech.errors import OutputError

_SCRATCH = ".emg2speech-"
_DRAFT = "new"
_ASIDE = "old"
_ABANDONED_SECONDS = 24 * 3600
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
        _sweep_once(target.parent)
        with _scratch_in(target.parent) as scratch:
            draft = Path(scratch, _DRAFT)
            yield draft
            _sync(draft)
            if target.exists():
                shutil.copymode(target, draft)
            if draft.is_dir() and target.is_dir():
                _swap_folders(draft, target, Path(scratch, _ASIDE))
            else:
                draft.replace(target)
    except OutputError:
        raise
    except OSError as error:
        raise OutputError(f"Cannot write {destination}: {error.strerror or error}.") from error


def write_whole(destination: Path, content: bytes | memoryview) -> None:
    with replacing(destination) as draft:
        draft.write_bytes(content)


def write_all(file: IO[bytes], content: bytes | memoryview) -> None:
    """An unbuffered write may take only a part, and report the failure only at the next one."""
    rest = memoryview(content)
    while rest:
        rest = rest[file.write(rest) :]


@contextmanager
def _scratch_in(folder: Path) -> Iterator[Path]:
    """Private, since the draft may replace a private file.

    Not on Windows, where what is made in a private folder stays private after it is moved out.
    """
    with tempfile.TemporaryDirectory(dir=folder, prefix=_SCRATCH) as scratch:
        if sys.platform == "win32":
            Path(scratch).rmdir()
            Path(scratch).mkdir()
        yield Path(scratch)


@cache
def _sweep_once(folder: Path) -> None:
    """Remove the drafts that killed processes have left. One that holds what was set aside may be its only copy."""
    for scratch in folder.glob(f"{_SCRATCH}????????"):
        with suppress(OSError):  # It is someone else's, or has just gone.
            touched = max(path.lstat().st_mtime for path in (scratch, *scratch.rglob("*")))
            is_only_a_draft = {path.name for path in scratch.iterdir()} <= {_DRAFT}
            if is_only_a_draft and time.time() - touched > _ABANDONED_SECONDS:
                shutil.rmtree(scratch)


def _sync(draft: Path) -> None:
    for path in (draft, *draft.rglob("*")):
        if path.is_file() and not path.is_symlink():
            # Windows syncs only what is open for writing, and a file that the user keeps here may be read-only.
            mode = path.stat().st_mode
            path.chmod(mode | stat.S_IWUSR)
            with path.open("rb+") as file:
                os.fsync(file.fileno())
            path.chmod(mode)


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
