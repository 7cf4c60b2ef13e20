"""Arrays that are slow to compute, kept in a run's folder under a name for all that they depend on."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from emg2speech.storage import replacing


def cached_arrays(cache: Path, key: object, compute: Callable[[], dict[str, Any]]) -> Path:
    """An .npz file."""
    path = cache / f"{hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:32]}.npz"
    if not path.exists():
        arrays = compute()
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)
    return path


def read_array(path: Path, name: str) -> Any:
    with np.load(path) as arrays:
        return arrays[name]
