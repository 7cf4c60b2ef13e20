"""Frames that stay on the GPU between stages. Slicing and joining them in time copies nothing."""

import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from emg2speech_engines.cuda.device import FLOAT_BYTES, Device, HostArray
from emg2speech_engines.graph import Array


class _Block:
    """Device memory that returns to the device's spares when nothing refers to it."""

    def __init__(self, device: Device, floats: int) -> None:
        self.address = device.allocate(floats)
        weakref.finalize(self, device.recycle, self.address, floats)


@dataclass(frozen=True)
class _Stretch:
    block: _Block
    start: int
    size: int

    @property
    def address(self) -> int:
        return self.block.address + FLOAT_BYTES * self.start

    def __getitem__(self, span: slice) -> "_Stretch":
        return _Stretch(self.block, self.start + span.start, span.stop - span.start)


class DeviceArray:
    """(1, time, ...) float32, as consecutive stretches of device memory or of flat host arrays."""

    def __init__(self, device: Device, shape: tuple[int, ...], parts: Sequence[_Stretch | HostArray]) -> None:
        self.shape = shape
        self._device = device
        self._parts = parts

    @classmethod
    def snapshot(cls, device: Device, address: int, shape: tuple[int, ...]) -> "DeviceArray":
        """Queue a copy of an engine's buffer, which its next run will overwrite."""
        size = math.prod(shape)
        block = _Block(device, size)
        device.copy(block.address, address, size)
        return cls(device, shape, [_Stretch(block, 0, size)])

    @classmethod
    def of(cls, device: Device, array: Array) -> "DeviceArray":
        return array if isinstance(array, cls) else cls(device, array.shape, [array.ravel()])

    def __getitem__(self, index: tuple[slice, slice]) -> "DeviceArray":
        frames = range(self.shape[1])[index[1]]
        width = math.prod(self.shape[2:])
        start = frames.start * width
        stop = start + len(frames) * width
        parts: list[_Stretch | HostArray] = []
        for offset, part in self._placed():
            span = slice(max(start - offset, 0), min(stop - offset, part.size))
            if span.start < span.stop:
                parts.append(part[span])
        return DeviceArray(self._device, (1, len(frames), *self.shape[2:]), parts)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> "DeviceArray":
        if function is not np.concatenate or options != {"axis": 1}:
            raise TypeError("frames on the GPU can only be joined in time")
        arrays = [DeviceArray.of(self._device, array) for array in arguments[0]]
        shape = (1, sum(array.shape[1] for array in arrays), *self.shape[2:])
        return DeviceArray(self._device, shape, [part for array in arrays for part in array._parts])

    def __array__(self, dtype: object = None, copy: object = None) -> HostArray:
        out = np.empty(math.prod(self.shape), np.float32)
        for offset, part in self._placed():
            if isinstance(part, _Stretch):
                self._device.download(part.address, out[offset : offset + part.size])
            else:
                out[offset : offset + part.size] = part
        return out.reshape(self.shape)

    def write_to(self, address: int) -> None:
        """Queue a copy into an engine's buffer."""
        for offset, part in self._placed():
            target = address + FLOAT_BYTES * offset
            if isinstance(part, _Stretch):
                self._device.copy(target, part.address, part.size)
            else:
                self._device.upload(target, part)

    def _placed(self) -> list[tuple[int, _Stretch | HostArray]]:
        """Each part that is not empty, with where it starts."""
        offsets = accumulate((part.size for part in self._parts), initial=0)
        return [(offset, part) for offset, part in zip(offsets, self._parts, strict=False) if part.size]
