"""Read other projects' pickles through an allow-list, so that they cannot run code."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy._core import multiarray, numeric

_ARRAYS = {
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "numpy.core.numeric._frombuffer": numeric._frombuffer,  # type: ignore[attr-defined]
    **{f"numpy.core.multiarray.{name}": getattr(multiarray, name) for name in ("_reconstruct", "scalar")},
}


def unpickle(path: Path, classes: Mapping[str, type] | None = None) -> Any:
    """Plain values, NumPy arrays, and stand-ins for these `classes` by their full names."""
    allowed = _ARRAYS | dict(classes or {})

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = allowed.get(f"{module.replace('._core', '.core')}.{name}")
            if found:
                return found
            raise pickle.UnpicklingError(f"it names {module}.{name}, which could run code")

    with path.open("rb") as file:
        return Unpickler(file).load()
