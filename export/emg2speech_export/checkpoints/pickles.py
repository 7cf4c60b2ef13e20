"""Read other projects' pickles through an allow-list, so that they cannot run code."""

import pickle
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy._core import multiarray, numeric

_ARRAYS = {
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "numpy.core.numeric._frombuffer": numeric._frombuffer,  # type: ignore[attr-defined]
    **{f"numpy.core.multiarray.{name}": getattr(multiarray, name) for name in ("_reconstruct", "scalar")},
}


class Unpickler(pickle._Unpickler):
    """Plain values, NumPy arrays, and `stand_ins` for other things by their full names.

    It is the one written in Python, since only that lets a subclass change what an opcode does.
    """

    stack: list[Any]
    read: Callable[[int], bytes]

    def __init__(self, file: IO[bytes], stand_ins: Mapping[str, Any] | None = None) -> None:
        super().__init__(file)
        self.file = file
        self._allowed = _ARRAYS | dict(stand_ins or {})

    def find_class(self, module: str, name: str) -> Any:
        found = self._allowed.get(f"{module.replace('._core', '.core')}.{name}")
        if found:
            return found
        raise pickle.UnpicklingError(f"it names {module}.{name}, which could run code")


def unpickle(path: Path, classes: Mapping[str, type] | None = None) -> Any:
    """A pickle, or an .npy file, which holds one if its rows differ in length."""
    with path.open("rb") as file:
        is_npy = file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
        file.seek(0)
        if is_npy and not _skip_header(file).hasobject:
            return np.load(path)
        return Unpickler(file, classes).load()


def _skip_header(file: IO[bytes]) -> np.dtype[Any]:
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    return read(file)[2]
