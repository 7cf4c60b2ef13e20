"""Graphs on ONNX Runtime, on the CPU or on CUDA."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnxruntime

from emg2speech_engines.cuda.gpu import find_gpu
from emg2speech_engines.graph import NEXT_STATE, OUTPUT, Arrays, GraphError

CUDA_PROVIDER = "CUDAExecutionProvider"
# The two packages share one folder, so both must go before either is installed.
SWAP_COMMAND = 'pip uninstall -y onnxruntime onnxruntime-gpu && pip install "onnxruntime-gpu[cuda,cudnn]"'
_FATAL_ONLY = 4


class CpuGraph:
    """Loads on first use, so a variant that a recording does not need costs nothing."""

    sizes: tuple[int, ...] = ()
    batches = True

    def __init__(self, path: Path, *, threads: int) -> None:
        self._path, self._options = path, session_options(threads)
        self._session: onnxruntime.InferenceSession | None = None
        self._lock = threading.Lock()

    def run(self, inputs: Arrays) -> Arrays:
        with _reporting(self._path):
            with self._lock:
                if self._session is None:
                    self._session = onnxruntime.InferenceSession(self._path, self._options, ["CPUExecutionProvider"])
            names = [output.name for output in self._session.get_outputs()]
            return dict(zip(names, self._session.run(names, dict(inputs)), strict=True))


class CudaGraph:
    """State stays on the GPU from one call to the next."""

    sizes: tuple[int, ...] = ()
    batches = False

    def __init__(self, path: Path) -> None:
        self._path = path
        # The default search times every algorithm again for each new length. TF32 would not be fp32.
        settings = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}
        with _reporting(path):
            self._session = onnxruntime.InferenceSession(
                path, session_options(1), [(CUDA_PROVIDER, settings)], enable_fallback=False
            )
        # A provider that fails to load is dropped with no more than a log line.
        if CUDA_PROVIDER not in self._session.get_providers():
            raise GraphError(f"onnxruntime-gpu cannot load CUDA or cuDNN. To install both, run: {SWAP_COMMAND}")

    def run(self, inputs: Arrays) -> Arrays:
        with _reporting(self._path):
            binding = self._session.io_binding()
            for name, value in inputs.items():
                if isinstance(value, np.ndarray):
                    binding.bind_cpu_input(name, np.ascontiguousarray(value))
                else:
                    binding.bind_ortvalue_input(name, value)
            names = [output.name for output in self._session.get_outputs()]
            for name in names:
                binding.bind_output(name, "cuda" if name == NEXT_STATE else "cpu")
            self._session.run_with_iobinding(binding)
            outputs = dict(zip(names, binding.get_outputs(), strict=True))
            return outputs | {OUTPUT: outputs[OUTPUT].numpy()}


def prepare_cuda() -> str:
    """Load the CUDA libraries that pip installed, and name the runtime and the GPU."""
    if CUDA_PROVIDER not in onnxruntime.get_available_providers():
        raise GraphError(f"the installed onnxruntime has no CUDA provider. Run: {SWAP_COMMAND}")
    gpu = find_gpu()
    onnxruntime.preload_dlls()
    return f"onnxruntime-gpu {onnxruntime.__version__} on {gpu}"


def session_options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    # A memory plan is kept for each input length, and speech comes in every length.
    options.enable_mem_pattern = False
    # The next stage needs the cores at once.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise GraphError(f"ONNX Runtime cannot run {path}: {error}") from error
