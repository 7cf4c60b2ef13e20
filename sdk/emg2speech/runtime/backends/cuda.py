"""onnxruntime-gpu, in fp32."""

from emg2speech.bundles import Stage
from emg2speech.runners import Runner
from emg2speech.runtime.backends.base import Backend, Loading
from emg2speech.runtime.backends.check import Check, Verdict
from emg2speech.runtime.backends.fixed_sizes import longest, sizes_in
from emg2speech.runtime.variants import runner_on
from emg2speech_engines.onnx_runtime_cuda import CudaGraph, prepare_cuda


class CudaBackend(Backend):
    on_gpu = True

    def __init__(self, loading: Loading) -> None:
        super().__init__(loading)
        self._setup = prepare_cuda()
        self._graphs: list[CudaGraph] = []
        loading.resources.callback(self._graphs.clear)

    @property
    def setup(self) -> str:
        return self._setup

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
        return runner_on(stage, lambda variant: graphs[variant.file])

    def warm_up(self) -> None:
        for graph in self._graphs:
            graph.warm_up()
