"""Frames that stay on the GPU between stages. Slicing and joining them in time copies nothing."""

import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from emg2speech_engines.graph import Array

if TYPE_CHECKING:
    from emg2speech_engines.cuda.device import Device

_FLOAT = 4


class _Block:
    """Device memory that returns to the device's spares when nothing refers to it."""

    def __init__(self, device: "Device", floats: int) -> None:
        self.address = device.allocate(floats)
        weakref.finalize(self, device.recycle, self.address, floats)


@dataclass(frozen=True)
class _Stretch:
    block: _Block
    start: int
    size: int


class DeviceArray:
    """(1, time, ...) float32, as consecutive stretches of device memory or of flat host arrays."""

    def __init__(self, device: "Device", shape: tuple[int, ...], parts: Sequence[_Stretch | NDArray[Any]]) -> None:
        self.shape, self._device, self._parts = shape, device, parts

    @classmethod
    def snapshot(cls, device: "Device", address: int, shape: tuple[int, ...]) -> "DeviceArray":
        """Queue a copy of an engine's buffer, which its next run will overwrite."""
        block = _Block(device, size := math.prod(shape))
        device.copy(block.address, address, size)
        return cls(device, shape, [_Stretch(block, 0, size)])

    @classmethod
    def of(cls, device: "Device", array: Array) -> "DeviceArray":
        return array if isinstance(array, cls) else cls(device, array.shape, [array.ravel()])

    def __getitem__(self, index: tuple[slice, slice]) -> "DeviceArray":
        frames, width = range(self.shape[1])[index[1]], math.prod(self.shape[2:])
        start, stop = frames.start * width, (frames.start + len(frames)) * width
        parts: list[_Stretch | NDArray[Any]] = []
        for part in self._parts:
            if (low := max(start, 0)) < (high := min(stop, part.size)):
                parts.append(
                    _Stretch(part.block, part.start + low, high - low) if isinstance(part, _Stretch) else part[low:high]
                )
            start, stop = start - part.size, stop - part.size
        return DeviceArray(self._device, (1, len(frames), *self.shape[2:]), parts)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> "DeviceArray":
        if function is not np.concatenate or options != {"axis": 1}:
            raise TypeError("frames on the GPU can only be joined in time")
        arrays = [DeviceArray.of(self._device, array) for array in arguments[0]]
        shape = (1, sum(array.shape[1] for array in arrays), *self.shape[2:])
        return DeviceArray(self._device, shape, [part for array in arrays for part in array._parts])

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[np.float32]:
        out, offset = np.empty(math.prod(self.shape), np.float32), 0
        with self._device.active():
            for part in self._parts:
                if isinstance(part, _Stretch):
                    out[offset : offset + part.size] = self._device.download(_address(part), part.size)
                else:
                    out[offset : offset + part.size] = part
                offset += part.size
        return out.reshape(self.shape)

    def write_to(self, address: int, staging: NDArray[np.float32]) -> None:
        """Queue a copy into an engine's buffer. Host parts pass through `staging`, its flat pinned twin."""
        offset = 0
        for part in self._parts:
            if isinstance(part, _Stretch):
                source = _address(part)
            else:
                staging[offset : offset + part.size] = part
                source = staging[offset:].ctypes.data
            self._device.copy(address + _FLOAT * offset, source, part.size)
            offset += part.size


def _address(stretch: _Stretch) -> int:
    return stretch.block.address + _FLOAT * stretch.start
