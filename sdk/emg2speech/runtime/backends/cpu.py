"""ONNX Runtime on the CPU, in fp32. Export has held its graphs to PyTorch, so it needs no check."""

from pathlib import Path

from emg2speech.bundles import GraphVariant, Stage, Tiled, TiledBf16
from emg2speech.parallel import ONE_CORE, Cores
from emg2speech.runners import Runner
from emg2speech.runtime.backends.base import Backend
from emg2speech.runtime.variants import host_runner, runner_on, runs_a_block_on_each_core
from emg2speech_engines.graph import Contents, Graph
from emg2speech_engines.onnx_runtime import CpuGraph


class CpuBackend(Backend):
    def runner(self, stage: Stage) -> Runner:
        return cpu_runner(stage, self._bundle.folder, self._cores, self._contents)


def cpu_runner(stage: Stage, folder: Path, cores: Cores = ONE_CORE, contents: Contents | None = None) -> Runner:
    """For any stage, on the fastest CPU variant that it lists."""

    def open_graph(variant: GraphVariant) -> Graph:
        threads = 1 if runs_a_block_on_each_core(stage, variant) else cores.count
        return CpuGraph(folder / variant.file, threads=threads, contents=contents)

    return host_runner(stage, cores) or runner_on(stage, open_graph, prefer=(Tiled, TiledBf16), cores=cores)
