"""One CUDA stream with its memory. All work goes through that stream under one lock, so it runs in order."""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from emg2speech_engines.graph import GraphError

_FLOAT = 4


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise GraphError(f"{function.__name__} failed with {status.name}")
    return results[0] if results else None


class Device:
    """Call everything but `active` and `close` inside `active`."""

    def __init__(self) -> None:
        self._lock, self._owned, self._closed = threading.RLock(), ExitStack(), False
        self._spare: dict[int, list[int]] = {}
        self._landing: NDArray[np.float32] = np.empty(0, np.float32)
        _call(driver.cuInit, 0)
        self._device = _call(driver.cuDeviceGet, 0)
        self._context = _call(driver.cuDevicePrimaryCtxRetain, self._device)
        with self.active():
            self.stream = _call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
            self.on_close(driver.cuStreamDestroy, self.stream)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Take the lock and make the GPU current, leaving the thread's own CUDA context as it was."""
        with self._lock:
            if self._closed:
                raise GraphError("The engine is closed.")
            _call(driver.cuCtxPushCurrent, self._context)
            try:
                yield
            finally:
                driver.cuCtxPopCurrent()

    def on_close(self, release: Callable[..., object], *arguments: object) -> None:
        """Releases run last first."""
        self._owned.callback(release, *arguments)

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                with self.active():
                    driver.cuStreamSynchronize(self.stream)
                    self._owned.close()
                self._closed = True
                driver.cuDevicePrimaryCtxRelease(self._device)

    def allocate(self, floats: int) -> int:
        """An address that lasts until `recycle` or `close`. cuMemAlloc is slow, so blocks are used again."""
        if spare := self._spare.setdefault(_block_size(floats), []):
            return spare.pop()
        address = int(_call(driver.cuMemAlloc, _FLOAT * _block_size(floats)))
        self.on_close(driver.cuMemFree, address)
        return address

    def recycle(self, address: int, floats: int) -> None:
        """Safe from any thread at any time: whatever reuses the block is queued behind its last reader."""
        self._spare[_block_size(floats)].append(address)

    def pinned(self, count: int) -> NDArray[np.float32]:
        """Host memory that the GPU can copy to and from without waiting. It is freed on `close`."""
        address = int(_call(driver.cuMemAllocHost, _FLOAT * count))
        self.on_close(driver.cuMemFreeHost, address)
        return np.ctypeslib.as_array((ctypes.c_float * count).from_address(address))

    def copy(self, target: int, source: int, floats: int) -> None:
        """Queue a copy between any two of device and pinned memory."""
        _call(driver.cuMemcpyAsync, target, source, _FLOAT * floats, self.stream)

    def download(self, address: int, floats: int) -> NDArray[np.float32]:
        """A view of pinned memory, valid until the next download."""
        if len(self._landing) < floats:
            self._landing = self.pinned(_block_size(floats))
        self.copy(self._landing.ctypes.data, address, floats)
        self.wait()
        return self._landing[:floats]

    def wait(self) -> None:
        _call(driver.cuStreamSynchronize, self.stream)

    def record(self, enqueue: Callable[[], bool]) -> Callable[[], None] | None:
        """Capture what `enqueue` queues as a CUDA graph and return its launcher, or None if it cannot be captured."""
        _call(driver.cuStreamBeginCapture, self.stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        try:
            queued = enqueue()
        finally:
            status, graph = driver.cuStreamEndCapture(self.stream)
        if status != driver.CUresult.CUDA_SUCCESS:
            return None
        self.on_close(driver.cuGraphDestroy, graph)
        if not queued:
            return None
        launchable = _call(driver.cuGraphInstantiate, graph, 0)
        self.on_close(driver.cuGraphExecDestroy, launchable)
        return lambda: _call(driver.cuGraphLaunch, launchable, self.stream)


def _block_size(floats: int) -> int:
    return 1 << (floats - 1).bit_length()
