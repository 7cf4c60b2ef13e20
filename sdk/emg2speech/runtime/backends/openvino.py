"""OpenVINO: in bf16 where the processor has it and the stage passes the bundle's check in it, and else in fp32."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import ModuleType

import numpy as np

from emg2speech.arrays import Float32
from emg2speech.bundles import GraphVariant, SinglePass, Stage, Tiled, TiledBf16, TiledVariant, Whole, Windowed
from emg2speech.runners import FixedBlocksRunner, Runner, StatefulRunner, WindowedRunner, run_all
from emg2speech.runtime.backends.base import Backend, Loading
from emg2speech.runtime.backends.check import Check, Verdict
from emg2speech.runtime.backends.cpu import CpuBackend
from emg2speech.runtime.variants import runner_for, runner_on, runs_a_block_on_each_core
from emg2speech.tolerances import worst
from emg2speech_engines.extras import missing_extra
from emg2speech_engines.graph import Graph, GraphError
from emg2speech_engines.onnx_runtime import CpuGraph

# HiFi-GAN takes a quarter of a second and 60 MB for each shape that it meets.
_KEPT_FRAMES = (24, 48, 80, 112)
_PADDED_FRAMES = tuple(step * 2**power for power in range(3, 12) for step in (4, 5, 6, 7))


class OpenVinoBackend(Backend):
    def __init__(self, loading: Loading) -> None:
        super().__init__(loading)
        self._on_cpu = CpuBackend(loading)
        self._library = _library()
        self._has_bf16 = self._library.has_bf16()
        self._places: list[str] = []
        self._in_blocks: list[tuple[Float32, Runner]] = []  # With frames to warm each up on.
        loading.resources.callback(self._in_blocks.clear)

    @classmethod
    def why_auto_skips(cls, loading: Loading) -> str | None:
        if loading.brief:
            return "it takes longer to start than it would save"
        if not any(stage.find(TiledBf16) for stage in loading.stages):
            return "it is faster only for HiFi-GAN in bf16, and this job has none"
        if not _library().has_bf16():
            return "it is faster only in bf16, which this processor lacks"
        return None

    @property
    def setup(self) -> str:
        return ", ".join([self._library.describe(), *self._places])

    def runner(self, stage: Stage) -> Runner:
        if not stage.portable.allows_fp16:  # It needs every bit, and OpenVINO's integers have only 32.
            self._places.append(f"{stage.name} on ONNX Runtime")
            return self._on_cpu.runner(stage)
        if self._tries_bf16(stage):
            with suppress(GraphError):
                return self._proven(stage, "bf16")
        return self._proven(stage, "fp32")

    def live_runner(self, stage: Stage, runner: Runner) -> Runner:
        """A stream's chunks come in every length, and each would be compiled anew."""
        return self._on_cpu.runner(stage.live)

    def warm_up(self) -> None:
        """Bring each size of block to each core."""
        for frames, runner in self._in_blocks:
            for size in _KEPT_FRAMES:
                run_all(runner, np.resize(frames, (1, size * self._cores.count, *frames.shape[1:])))

    def _tries_bf16(self, stage: Stage) -> bool:
        if not self._has_bf16 or stage.feeds_a_choice:
            return False
        # A portable vocoder would round the mel itself, which takes speech to the very limit.
        if stage.output == "audio" and not stage.find(TiledBf16):
            return False
        # A pass in fp32 alone means that bf16 has failed here, and compiling it again would take seconds.
        return self._verdict(stage, "bf16").has_passed or not self._verdict(stage, "fp32").has_passed

    def _verdict(self, stage: Stage, precision: str) -> Verdict:
        setup = f"{self._library.describe()} {self._has_bf16} {precision}"
        return Verdict(self._bundle, stage, setup, self._cache)

    def _proven(self, stage: Stage, precision: str) -> Runner:
        runner = self._open(stage, bf16=precision == "bf16")
        paths = [runner]
        if isinstance(runner, StatefulRunner) and runner.single_pass:
            paths.append(replace(runner, single_pass=None))
        self._verdict(stage, precision).prove(lambda: worst(map(Check.of(self._bundle, stage).runner, paths)))
        self._places.append(f"{stage.name} in {precision}")
        if isinstance(runner, FixedBlocksRunner):
            self._in_blocks.append((self._bundle.check_pair(stage)[0], runner))
        return runner

    def _open(self, stage: Stage, *, bf16: bool) -> Runner:
        folder = self._bundle.folder
        cores = self._cores

        def open_graph(variant: GraphVariant) -> Graph:
            graph: Callable[..., Graph] = partial(
                self._library.OpenVinoGraph, folder / variant.file, contents=self._contents, bf16=bf16
            )
            if runs_a_block_on_each_core(stage, variant):
                return graph(threads=1, callers=cores.count, sizes=_KEPT_FRAMES)
            return graph(threads=cores.count, sizes=_padded_sizes(stage, variant))

        tiling: type[TiledVariant] = TiledBf16 if bf16 else Tiled
        runner = runner_on(stage, open_graph, prefer=[tiling] if isinstance(stage, Windowed) else [], cores=cores)
        if isinstance(runner, WindowedRunner) and runner.trims:
            plain = CpuGraph(folder / stage.portable.file, threads=cores.count, contents=self._contents)
            return FixedBlocksRunner(**vars(runner), short=runner_for(stage, plain))
        return runner


def _library() -> ModuleType:
    try:
        from emg2speech_engines import openvino_runtime
    except ModuleNotFoundError as error:
        raise GraphError(missing_extra("it", error, "openvino")) from error
    return openvino_runtime


def _padded_sizes(stage: Stage, variant: GraphVariant) -> tuple[int, ...]:
    if isinstance(stage, Whole):  # It has no mask, so it cannot be padded.
        return ()
    if isinstance(variant, SinglePass):
        most = variant.max_frames
    elif isinstance(stage, Windowed):
        most = stage.left_frames + stage.block_frames + stage.right_frames
    else:
        most = stage.block_frames
    return (*(size for size in _PADDED_FRAMES if size < most), most)
