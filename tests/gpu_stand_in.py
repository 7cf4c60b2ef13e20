"""A GPU in host memory: the CUDA driver and TensorRT as far as we call them, computing with ONNX Runtime.

Like the real ones it runs nothing until it is waited for, hands out memory full of rubbish, and needs a current
context. An "engine" is a line of JSON and then the ONNX graph that a real one would be built from.
"""

import ctypes
import json
import threading
from dataclasses import asdict
from functools import wraps
from types import SimpleNamespace

import numpy as np
import onnxruntime
import tensorrt_rtx
from cuda.bindings import driver as real_driver

from emg2speech_engines.specialize import specialized

OK = real_driver.CUresult.CUDA_SUCCESS


def floats_at(address, count):
    return np.ctypeslib.as_array((ctypes.c_float * count).from_address(address))


def in_context(method):
    @wraps(method)
    def call(self, *arguments):
        assert getattr(self.thread, "depth", 0), "no current CUDA context"
        return (OK, result) if (result := method(self, *arguments)) is not None else (OK,)

    return call


class Driver:
    CUresult, CUstream_flags = real_driver.CUresult, real_driver.CUstream_flags
    CUstreamCaptureMode = real_driver.CUstreamCaptureMode

    def __init__(self):
        self.thread, self.queue, self.capture = threading.local(), [], None
        self.memory, self.pinned, self.handles, self.contexts = {}, set(), {}, 0
        self.downloaded_floats = self.graph_launches = 0
        self.can_capture = True

    def enqueue(self, work):
        (self.queue if self.capture is None else self.capture).append(work)

    def owner(self, address, size):
        (start,) = (s for s, block in self.memory.items() if s <= address and address + size <= s + block.nbytes)
        return start

    def allocate(self, size):
        assert self.capture is None
        block = np.full(size // 4, np.nan, np.float32)
        self.memory[block.ctypes.data] = block
        return block.ctypes.data

    def handle(self, value):
        self.handles[key := max(self.handles, default=0) + 1] = value
        return key

    def cuInit(self, Flags):
        return (OK,)

    def cuDeviceGet(self, ordinal):
        return OK, 0

    def cuDevicePrimaryCtxRetain(self, dev):
        self.contexts += 1
        return OK, 1

    def cuDevicePrimaryCtxRelease(self, dev):
        self.contexts -= 1

    def cuCtxPushCurrent(self, ctx):
        self.thread.depth = getattr(self.thread, "depth", 0) + 1
        return (OK,)

    def cuCtxPopCurrent(self):
        self.thread.depth -= 1

    @in_context
    def cuStreamCreate(self, Flags):
        return self.handle(None)

    @in_context
    def cuStreamDestroy(self, hStream):
        del self.handles[hStream]

    @in_context
    def cuStreamSynchronize(self, hStream):
        assert self.capture is None
        while self.queue:
            self.queue.pop(0)()

    @in_context
    def cuMemAlloc(self, bytesize):
        return self.allocate(bytesize)

    @in_context
    def cuMemAllocHost(self, bytesize):
        self.pinned.add(address := self.allocate(bytesize))
        return address

    @in_context
    def cuMemFree(self, dptr):
        del self.memory[dptr]

    @in_context
    def cuMemFreeHost(self, p):
        self.pinned.remove(p)
        del self.memory[p]

    @in_context
    def cuMemcpyAsync(self, dst, src, ByteCount, hStream):
        self.owner(src, ByteCount)
        self.downloaded_floats += ByteCount // 4 * (self.owner(dst, ByteCount) in self.pinned)
        self.enqueue(lambda: ctypes.memmove(dst, src, ByteCount))

    @in_context
    def cuStreamBeginCapture(self, hStream, mode):
        self.capture = []

    def cuStreamEndCapture(self, hStream):
        captured, self.capture = self.capture, None
        return (
            (OK, self.handle(captured))
            if self.can_capture
            else (self.CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, None)
        )

    @in_context
    def cuGraphInstantiate(self, hGraph, flags):
        return self.handle(self.handles[hGraph])

    @in_context
    def cuGraphLaunch(self, hGraphExec, hStream):
        self.graph_launches += 1
        self.queue += self.handles[hGraphExec]

    @in_context
    def cuGraphDestroy(self, hGraph):
        del self.handles[hGraph]

    @in_context
    def cuGraphExecDestroy(self, hGraphExec):
        del self.handles[hGraphExec]


class Runtime:
    def __init__(self, gpu, logger):
        self._gpu, self._logger = gpu, logger

    def deserialize_cuda_engine(self, serialized_engine):
        header, graph = serialized_engine.split(b"\n", 1)
        job = json.loads(header)
        assert job["build"]["compute_capability"] == self._gpu.capability
        assert job["build"]["version"] == self._gpu.versions[job["build"]["library"]]
        if self._gpu.load_error:
            return self._logger.log(tensorrt_rtx.ILogger.Severity.ERROR, self._gpu.load_error)
        return ICudaEngine(self._gpu, job, graph)


class ICudaEngine:
    def __init__(self, gpu, job, graph):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._gpu, self._job, self._session = gpu, job, onnxruntime.InferenceSession(graph, options)
        self._inputs = [tensor.name for tensor in self._session.get_inputs()]
        tensors = (*self._session.get_inputs(), *self._session.get_outputs())
        self._shapes = {t.name: tuple(size if isinstance(size, int) else -1 for size in t.shape) for t in tensors}

    @property
    def num_io_tensors(self):
        return len(self._shapes)

    def get_tensor_name(self, index):
        return list(self._shapes)[index]

    def get_tensor_shape(self, name):
        return self._shapes[name]

    def get_tensor_mode(self, name):
        return tensorrt_rtx.TensorIOMode.INPUT if name in self._inputs else tensorrt_rtx.TensorIOMode.OUTPUT

    def get_tensor_profile_shape(self, name, profile_index):
        return [(1, frames, *self._shapes[name][2:]) for frames in (1, 1, self._job["frames"])]

    def create_runtime_config(self):
        assert self._job["build"]["library"] == "tensorrt-rtx"
        return IRuntimeConfig(self._gpu)

    def create_execution_context(self, runtime_config=None):
        return IExecutionContext(self)


class IRuntimeConfig:
    def __init__(self, gpu):
        self._gpu = gpu

    def create_runtime_cache(self):
        return IRuntimeCache(self._gpu)

    def set_runtime_cache(self, cache):
        return True


class IRuntimeCache:
    def __init__(self, gpu):
        self._gpu = gpu

    def deserialize(self, blob):
        self._gpu.kernel_caches_used += blob == b"kernels"
        return True

    def serialize(self):
        return memoryview(b"kernels")


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._addresses, self._shapes = engine, {}, dict(engine._shapes)

    def set_input_shape(self, name, shape):
        self._shapes |= {name: tuple(shape), "output": (1, shape[1], 80)}
        return shape[1] <= self._engine._job["frames"]

    def get_tensor_shape(self, name):
        return self._shapes[name]

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return True

    def execute_async_v3(self, stream_handle):
        engine, gpu = self._engine, self._engine._gpu
        tensors = {n: floats_at(self._addresses[n], np.prod(s)).reshape(s) for n, s in self._shapes.items()}

        def work():
            outputs = [name for name in tensors if name not in engine._inputs]
            results = engine._session.run(outputs, {name: tensors[name] for name in engine._inputs})
            for name, value in zip(outputs, results, strict=True):
                tensors[name][:] = gpu.fault(name, value)

        gpu.driver.enqueue(work)
        return True


class StandInGpu:
    """Change an attribute to make the machine another one, or a faulty one."""

    def __init__(self, monkeypatch):
        self.driver, self.capability, self.versions = Driver(), 89, {"tensorrt-rtx": "1.7"}
        self.load_error, self.fault = None, lambda name, value: value
        self.built, self.kernel_caches_used = [], 0
        library = SimpleNamespace(ILogger=tensorrt_rtx.ILogger, TensorIOMode=tensorrt_rtx.TensorIOMode)
        self.library = type("tensorrt", (), vars(library) | {"Runtime": lambda logger: Runtime(self, logger)})
        monkeypatch.setattr("emg2speech_engines.cuda.device.driver", self.driver)
        monkeypatch.setattr("emg2speech_engines.cuda.gpu.driver_library", self._driver_library)
        monkeypatch.setattr("emg2speech_engines.tensorrt.libraries.import_module", lambda _: self.library)
        monkeypatch.setattr("emg2speech_engines.tensorrt.building.build_engine", self._build)
        for user in ("emg2speech_engines.tensorrt.building", "emg2speech.backends.tensorrt"):
            monkeypatch.setattr(f"{user}.installed_version", lambda name: self.versions.get(name))

    def _build(self, job, engine):
        self.built.append(job)
        engine.write_bytes(json.dumps(asdict(job)).encode() + b"\n" + specialized(job).SerializeToString())

    def _driver_library(self):
        def put(target, value):
            getattr(target, "_obj", target).value = value
            return 0

        kinds = real_driver.CUdevice_attribute
        attributes = {
            kinds.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR.value: self.capability // 10,
            kinds.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR.value: self.capability % 10,
        }
        return SimpleNamespace(
            cuInit=lambda flags: 0,
            cuDeviceGet=put,
            cuDriverGetVersion=lambda version: put(version, 13010),
            cuDeviceGetName=lambda name, size, device: put(name, b"Stand-in"),
            cuDeviceGetAttribute=lambda value, attribute, device: put(value, attributes[attribute]),
        )
