"""Find the arrays in a pickle that is too large to load. Their bytes lie whole in the file, so each can be mapped."""

import math
import os
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emg2speech_export.checkpoints.pickles import Unpickler

_LEAST_MAPPED_BYTES = 64 * 1024
# The opcodes that bring bytes, and the size of the length that comes first.
_LENGTH_SIZES = {pickle.BINBYTES: 4, pickle.BINBYTES8: 8, pickle.BYTEARRAY8: 8}


@dataclass(frozen=True)
class _Span:
    path: str
    offset: int
    size: int


class StoredArray:
    """Stands in for an array while it is unpickled, and keeps only where its values are."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._shape, self._dtype, is_fortran, self._content = state[-4:]
        self._order: Any = "F" if is_fortran else "C"
        if isinstance(self._content, _Span) and self._content.size != math.prod(self._shape) * self._dtype.itemsize:
            raise ValueError("an array's size does not match its shape")

    def __iter__(self) -> Iterator[Any]:
        """Over an array of arrays."""
        if not isinstance(self._content, list):
            raise ValueError("it holds one array, and not a list of recordings")
        return iter(self._content)

    def mapped(self) -> NDArray[Any]:
        """Changing it does not change the file."""
        content = self._content
        if self._dtype.kind not in "iuf":
            raise ValueError(f"it holds {self._dtype} values, but EMG must be real numbers")
        if isinstance(content, _Span):
            return np.asarray(np.memmap(content.path, self._dtype, "c", content.offset, self._shape, self._order))
        return np.frombuffer(bytearray(content), self._dtype).reshape(self._shape, order=self._order)


def _from_buffer(content: object, dtype: object, shape: object, order: str) -> StoredArray:
    array = StoredArray()
    array.__setstate__((shape, dtype, order == "F", content))
    return array


def _skip_bytes(length_size: int, unpickler: Any) -> None:
    size = int.from_bytes(unpickler.read(length_size), "little")
    # Python gathers small values into frames, which are in memory already, and writes large ones straight to the file.
    frame = unpickler._unframer.current_frame
    if size < _LEAST_MAPPED_BYTES or (frame and frame.tell() < len(frame.getbuffer())):
        unpickler.stack.append(unpickler.read(size))
        return
    unpickler.stack.append(_Span(unpickler.file.name, unpickler.file.tell(), size))
    unpickler.file.seek(size, os.SEEK_CUR)


class _Finder(Unpickler):
    dispatch = Unpickler.dispatch | {code[0]: partial(_skip_bytes, size) for code, size in _LENGTH_SIZES.items()}


def stored_arrays(path: Path) -> list[StoredArray]:
    """Of a pickled list. Raises `ValueError` if it holds anything else, and whatever a damaged pickle does."""
    stand_ins = {"numpy.core.multiarray._reconstruct": StoredArray, "numpy.core.numeric._frombuffer": _from_buffer}
    with path.absolute().open("rb") as file:
        arrays = list(_Finder(file, stand_ins).load())
    if not all(isinstance(array, StoredArray) for array in arrays):
        raise ValueError("each recording must be a NumPy array")
    return arrays
