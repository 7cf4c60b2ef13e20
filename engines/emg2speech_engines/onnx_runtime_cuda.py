"""Graphs on onnxruntime-gpu, in fp32."""

import threading
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime

from emg2speech_engines.cuda.gpu import find_gpu, needs_cuda_12_builds
from emg2speech_engines.graph import INPUT, NEXT_STATE, OUTPUT, TIME, Arrays, GraphError
from emg2speech_engines.onnx_runtime import reporting, session_options

_PROVIDER = "CUDAExecutionProvider"
_SETTINGS = {
    "cudnn_conv_algo_search": "HEURISTIC",  # The default times every algorithm, which takes seconds.
    "use_tf32": "0",  # It would not be fp32.
    "arena_extend_strategy": "kSameAsRequested",  # Each session has an arena of its own.
}


class CudaGraph:
    """State stays on the GPU from one call to the next.

    A convolution has cuDNN plan it again whenever its shape differs from the last call's. So each of `sizes` gets
    its own session, which opens on first use. With no `sizes`, one session takes any length up to `longest`.
    """

    batches = False

    def __init__(self, path: Path, *, sizes: tuple[int, ...], longest: int) -> None:
        from emg2speech_engines.specialize import for_gpu

        self.sizes = sizes
        self._path = path
        self._model = for_gpu(path, longest=longest, half=False).SerializeToString()
        self._sessions: dict[int | None, onnxruntime.InferenceSession] = {}
        self._lock = threading.Lock()
        self._session(sizes[0] if sizes else None)  # To learn now whether CUDA loads.

    def run(self, inputs: Arrays) -> Arrays:
        session = self._session(inputs[INPUT].shape[1] if self.sizes else None)
        with reporting(self._path):
            binding = session.io_binding()
            for name, value in inputs.items():
                if isinstance(value, np.ndarray):
                    binding.bind_cpu_input(name, np.ascontiguousarray(value))
                else:
                    binding.bind_ortvalue_input(name, value)
            names = [output.name for output in session.get_outputs()]
            for name in names:
                binding.bind_output(name, "cuda" if name == NEXT_STATE else "cpu")
            session.run_with_iobinding(binding)
            outputs = dict(zip(names, binding.get_outputs(), strict=True))
            return outputs | {OUTPUT: outputs[OUTPUT].numpy()}

    def warm_up(self) -> None:
        """Open every session, and have cuDNN make its plans."""
        for size in self.sizes:
            self.run({given.name: np.zeros(given.shape, np.float32) for given in self._session(size).get_inputs()})

    def _session(self, size: int | None) -> onnxruntime.InferenceSession:
        with self._lock:
            if size not in self._sessions:
                self._sessions[size] = self._open(size)
            return self._sessions[size]

    def _open(self, size: int | None) -> onnxruntime.InferenceSession:
        options = session_options(1)
        if size:
            options.add_free_dimension_override_by_name(TIME, size)
        with reporting(self._path):
            session = onnxruntime.InferenceSession(
                self._model, options, [(_PROVIDER, _SETTINGS)], enable_fallback=False
            )
        # A provider that fails to load is dropped with no more than a log line.
        if _PROVIDER not in session.get_providers():
            raise GraphError(f"onnxruntime-gpu cannot load CUDA or cuDNN. To install both, run: {swap_command()}")
        return session


def prepare_cuda() -> str:
    """Load the CUDA libraries that pip installed, and name the runtime and the GPU."""
    if _PROVIDER not in onnxruntime.get_available_providers():
        raise GraphError(f"the installed onnxruntime has no CUDA provider. Run: {swap_command()}")
    gpu = find_gpu()
    runtime = f"onnxruntime-gpu {onnxruntime.__version__}"
    cuda = int(onnxruntime.cuda_version.partition(".")[0] or 0)
    gpu.require_cuda(runtime, cuda, older_build=f"run: {swap_command()}")
    if find_spec("onnx") is None:
        raise GraphError("it needs the onnx package. Run: pip install onnx")
    onnxruntime.preload_dlls()
    return f"{runtime} on {gpu}"


def swap_command() -> str:
    """The two packages share one folder, so both must go before either is installed."""
    bound = "<1.27" if needs_cuda_12_builds() else ""
    return f'pip uninstall -y onnxruntime onnxruntime-gpu && pip install "onnxruntime-gpu[cuda,cudnn]{bound}" onnx'
