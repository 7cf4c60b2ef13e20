"""Choose an engine, and give each stage of a bundle its runner on that engine."""

from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

from emg2speech.errors import EngineError
from emg2speech.griffin_lim import GriffinLimGraph
from emg2speech.manifest import GriffinLim, SinglePass, Stage, Stateful, Tiled, Whole, Windowed
from emg2speech.runners import Runner, StatefulRunner, WholeRunner, WindowedRunner
from emg2speech_engines.graph import Graph
from emg2speech_engines.onnx_runtime import CpuGraph


@dataclass(frozen=True)
class EngineChoice:
    """Which engine runs a `Synthesizer`, and why."""

    name: str
    reason: str


def choose_engine(wanted: str) -> EngineChoice:
    if wanted not in ("auto", "cpu"):
        raise EngineError(f"There is no engine named {wanted!r} in this release. Use auto or cpu.")
    return EngineChoice("cpu", "asked for" if wanted == "cpu" else "the only engine in this release")


def graph_runner(stage: Stage, graph: Graph) -> Runner:
    """A runner on a graph that keeps the stage's own contract."""
    if isinstance(stage, Stateful):
        return StatefulRunner(stage, graph)
    return WholeRunner(stage, graph) if isinstance(stage, Whole) else WindowedRunner(stage, graph)


def cpu_runner(stage: Stage, folder: Path, *, threads: int, pool: Executor | None = None) -> Runner:
    """A runner on the fastest CPU variant that the stage lists."""
    if host := stage.find(GriffinLim):
        assert isinstance(stage, Windowed)
        return WindowedRunner(stage, GriffinLimGraph(host.iterations), pool=pool, workers=threads)
    if isinstance(stage, Windowed) and (tiled := stage.find(Tiled)):
        graph = CpuGraph(folder / tiled.file, threads=1, fuse=False)
        return WindowedRunner(stage, graph, trims=True, pool=pool, workers=threads)
    graph = CpuGraph(folder / stage.portable.file, threads=threads)
    if isinstance(stage, Stateful) and (short := stage.find(SinglePass)):
        return StatefulRunner(stage, graph, CpuGraph(folder / short.file, threads=threads), short.max_frames)
    return graph_runner(stage, graph)
