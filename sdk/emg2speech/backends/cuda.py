"""onnxruntime-gpu, in fp32."""

from contextlib import ExitStack
from functools import partial

from emg2speech.backends.check import check_stage, prove
from emg2speech.bundle import Bundle
from emg2speech.cache import Cache
from emg2speech.manifest import Stage
from emg2speech.runners import Runner
from emg2speech_engines.onnx_runtime import CudaGraph, prepare_cuda


class CudaBackend:
    def __init__(self, bundle: Bundle, cache: Cache, resources: ExitStack) -> None:
        self._bundle, self._cache, self.setup = bundle, cache, prepare_cuda()

    def runner(self, stage: Stage) -> Runner:
        graph = CudaGraph(self._bundle.folder / stage.portable.file)
        prove(self._bundle, stage, self.setup, self._cache, partial(check_stage, stage, graph))
        return stage.runner(graph)
