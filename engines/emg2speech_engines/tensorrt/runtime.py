"""Run engines of either TensorRT package."""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from emg2speech_engines.cuda.arrays import DeviceArray
from emg2speech_engines.cuda.device import Device
from emg2speech_engines.graph import INPUT, OUTPUT, Arrays, GraphError
from emg2speech_engines.tensorrt import libraries


@cache
def _logger(trt: Any) -> Any:
    """Keeps the errors, since TensorRT's calls say only that they failed. TensorRT allows one logger a process."""

    class Logger(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self.errors.append(message)

    return Logger()


class TensorRtGraph:
    """One engine with its buffers, at a fixed shape under a CUDA graph, or at any length up to its profile's.

    TensorRT-RTX compiles kernels on first load. Give `kernel_cache` what `save_kernels` got the last time.
    """

    sizes: tuple[int, ...] = ()
    batches = False

    def __init__(
        self, device: Device, library: str, path: Path, *, kernel_cache: bytes, save_kernels: Callable[[bytes], None]
    ) -> None:
        trt = libraries.load(library)
        self._device, self._path, self._logger = device, path, _logger(trt)
        # TensorRT's objects must go in the reverse order of their making, and before the CUDA context does.
        self._objects: list[Any] = []
        with device.active():
            device.on_close(self._release)
            runtime = self._keep(trt.Runtime(self._logger), "start")
            engine = self._keep(runtime.deserialize_cuda_engine(path.read_bytes()), "load")
            kernels = None
            if library == libraries.RTX:
                config = self._keep(engine.create_runtime_config(), "configure")
                kernels = self._keep(config.create_runtime_cache(), "configure")
                if kernel_cache:
                    kernels.deserialize(kernel_cache)  # It ignores a cache from another driver or GPU.
                self._require(config.set_runtime_cache(kernels), "configure")
                self._keep(engine.create_execution_context(config), "prepare")
            else:
                self._keep(engine.create_execution_context(), "prepare")
            self._bind(trt, engine)
            self._launch = self._captured() or self._enqueue
            if kernels is not None:
                save_kernels(bytes(kernels.serialize()))

    def run(self, inputs: Arrays) -> Arrays:
        with self._device.active():
            if self._dynamic:
                self._require(self._context.set_input_shape(INPUT, inputs[INPUT].shape), "take this length in")
            if any(inputs[name].shape != self._shape(name) for name in self._staging):
                raise GraphError(f"{self._path.name} was not built for an input of shape {inputs[INPUT].shape}.")
            # The last run may still be reading the pinned buffers.
            self._device.wait()
            for name, staging in self._staging.items():
                DeviceArray.of(self._device, inputs[name]).write_to(self._addresses[name], staging)
            self._launch()
            outputs = self._addresses.keys() - self._staging.keys()
            return {
                name: DeviceArray.snapshot(self._device, self._addresses[name], self._shape(name)) for name in outputs
            }

    @property
    def _context(self) -> Any:
        return self._objects[-1]

    def _bind(self, trt: Any, engine: Any) -> None:
        self._dynamic = -1 in tuple(engine.get_tensor_shape(INPUT))
        if self._dynamic:
            longest = engine.get_tensor_profile_shape(INPUT, 0)[2]
            self._require(self._context.set_input_shape(INPUT, longest), "prepare")
        self._addresses: dict[str, int] = {}
        self._staging: dict[str, np.ndarray] = {}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            floats = math.prod(self._shape(name))
            self._addresses[name] = self._device.allocate(floats)
            self._require(self._context.set_tensor_address(name, self._addresses[name]), "bind")
            if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT:
                self._staging[name] = self._device.pinned(floats)
        self._require(OUTPUT in self._addresses, "find the output of")

    def _captured(self) -> Callable[[], None] | None:
        if self._dynamic:
            return None
        # The first run allocates and compiles, which a capture must not include.
        for name, staging in self._staging.items():
            staging.fill(0)
            self._device.copy(self._addresses[name], staging.ctypes.data, len(staging))
        self._enqueue()
        self._device.wait()
        return self._device.record(lambda: bool(self._context.execute_async_v3(int(self._device.stream))))

    def _enqueue(self) -> None:
        self._require(self._context.execute_async_v3(int(self._device.stream)), "run")

    def _shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._context.get_tensor_shape(name))

    def _keep(self, made: Any, action: str) -> Any:
        self._require(made is not None, action)
        self._objects.append(made)
        return made

    def _require(self, succeeded: bool, action: str) -> None:
        errors, self._logger.errors = self._logger.errors, []
        if not succeeded:
            raise GraphError(f"TensorRT cannot {action} {self._path.name}: {errors[0] if errors else 'no cause given'}")

    def _release(self) -> None:
        while self._objects:
            self._objects.pop()
