"""Whether files have changed, by their content. A copy of a corpus is the same corpus."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from emg2speech.bundles import sha256


def digest_of(paths: Iterable[Path]) -> str:
    return hashlib.sha256(" ".join(map(_file_digest, paths)).encode()).hexdigest()[:32]


def _file_digest(path: Path) -> str:
    try:
        status = path.stat()
        return _hashed_once(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except (OSError, ValueError):  # It is optional, or reading its row will report it.
        return "none"


@cache
def _hashed_once(path: Path, *_version: int) -> str:
    return sha256(path)
