"""ONNX Runtime on the CPU, and the host steps that every engine leaves there."""

from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

from emg2speech.ctc import GreedyRunner, RelabelRunner, SpreadRunner
from emg2speech.griffin_lim import GriffinLimGraph
from emg2speech.manifest import Greedy, GriffinLim, Relabel, SinglePass, Spread, Stage, Tiled, TiledBf16, Windowed
from emg2speech.runners import Runner, StatefulRunner, WindowedRunner
from emg2speech_engines.graph import Graph
from emg2speech_engines.onnx_runtime import CpuGraph


def cpu_runner(stage: Stage, folder: Path, *, threads: int, pool: Executor | None = None) -> Runner:
    """A runner on the fastest CPU variant that the stage lists."""
    graph: Graph
    if greedy := stage.find(Greedy):
        return GreedyRunner(greedy.symbols)
    if table := stage.find(Relabel):
        return RelabelRunner(table.symbols, table.collapse)
    if stage.find(Spread):
        return SpreadRunner()
    tiled = stage.find(Tiled) or stage.find(TiledBf16)
    if host := stage.find(GriffinLim):
        graph = GriffinLimGraph(host.iterations)
    elif tiled:
        graph = CpuGraph(folder / tiled.file, threads=1 if isinstance(stage, Windowed) else threads)
    else:
        graph = CpuGraph(folder / stage.portable.file, threads=threads)
    runner = stage.runner(graph)
    if isinstance(runner, StatefulRunner) and (short := stage.find(SinglePass)):
        return replace(
            runner, single_pass=CpuGraph(folder / short.file, threads=threads), single_pass_frames=short.max_frames
        )
    if isinstance(runner, WindowedRunner) and (host or tiled):  # These use one core, so blocks run side by side.
        return replace(runner, trims=not host, pool=pool, workers=threads)
    return runner
