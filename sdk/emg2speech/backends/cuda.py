"""onnxruntime-gpu, in fp32."""

from contextlib import ExitStack

from emg2speech.backends.check import Check, Verdict
from emg2speech.backends.fixed_sizes import longest, runner_over, sizes_in
from emg2speech.bundle import Bundle
from emg2speech.cache import Cache
from emg2speech.manifest import Stage
from emg2speech.runners import Runner
from emg2speech_engines.onnx_runtime_cuda import CudaGraph, prepare_cuda


class CudaBackend:
    def __init__(self, bundle: Bundle, cache: Cache, resources: ExitStack) -> None:
        self.setup = prepare_cuda()
        self._bundle = bundle
        self._cache = cache
        self._graphs: list[CudaGraph] = []
        resources.callback(self._graphs.clear)

    def runner(self, stage: Stage) -> Runner:
        bundle = self._bundle
        sizes = sizes_in(bundle.manifest, stage)
        graphs = {
            file: CudaGraph(bundle.folder / file, sizes=lengths, longest=longest(stage, lengths))
            for file, lengths in sizes.items()
        }
        verdict = Verdict(bundle, stage, f"{self.setup} {sizes}", self._cache)
        verdict.prove(lambda: Check.of(bundle, stage).every_shape(graphs))
        self._graphs += graphs.values()
        return runner_over(stage, graphs)

    def warm_up(self) -> None:
        for graph in self._graphs:
            graph.warm_up()
