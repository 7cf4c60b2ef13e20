"""Graphs on ONNX Runtime's CPU provider."""

import threading
from pathlib import Path

import onnxruntime

from emg2speech_engines.graph import Arrays, GraphError

_FATAL_ONLY = 4


class CpuGraph:
    """Loads on first use, so a variant that a recording does not need costs nothing."""

    sizes: tuple[int, ...] = ()

    def __init__(self, path: Path, *, threads: int, fuse: bool = True) -> None:
        """A graph that is already tuned loads twice as fast with no search for things to `fuse`."""
        self._path, self._threads, self._fuse = path, threads, fuse
        self._session: onnxruntime.InferenceSession | None = None
        self._lock = threading.Lock()

    def run(self, inputs: Arrays) -> Arrays:
        try:
            session = self._load()
            names = [output.name for output in session.get_outputs()]
            return dict(zip(names, session.run(names, dict(inputs)), strict=True))
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise GraphError(f"ONNX Runtime cannot run {self._path}: {error}") from error

    def _load(self) -> onnxruntime.InferenceSession:
        with self._lock:
            if self._session is None:
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads = self._threads
                options.log_severity_level = _FATAL_ONLY
                if not self._fuse:
                    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
                # A memory plan is kept for each input length, and speech comes in every length.
                options.enable_mem_pattern = False
                # The next stage needs the cores at once.
                options.add_session_config_entry("session.force_spinning_stop", "1")
                self._session = onnxruntime.InferenceSession(self._path, options, ["CPUExecutionProvider"])
            return self._session
