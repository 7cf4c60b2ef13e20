"""Arrays that are slow to compute, kept in a run's folder under a name for all that they depend on."""

import hashlib
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from emg2speech.storage import replacing


def cached_arrays(cache: Path, key: object, compute: Callable[[], dict[str, Any]]) -> Path:
    """An .npz file. A damaged one is made again."""
    path = cache / f"{hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:32]}.npz"
    if not _is_whole(path):
        arrays = compute()
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)
    return path


def read_array(path: Path, name: str) -> Any:
    with np.load(path) as arrays:
        return arrays[name]


def _is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:  # A damaged archive fails in many ways.
        return False
