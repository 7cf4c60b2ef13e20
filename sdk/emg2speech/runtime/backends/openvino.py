"""OpenVINO: in bf16 where the processor has it and the stage passes the bundle's check in it, and else in fp32."""

from contextlib import suppress
from types import ModuleType

import numpy as np

from emg2speech.arrays import Float32
from emg2speech.bundles import GraphVariant, SinglePass, Stage, Whole, Windowed
from emg2speech.runners import Runner, WindowedRunner, run_all
from emg2speech.runtime.backends.base import Backend, Loading
from emg2speech.runtime.backends.check import Check, Verdict
from emg2speech.runtime.backends.cpu import CpuBackend, is_hifigan, this_processor
from emg2speech.runtime.backends.fixed_sizes import ending_at
from emg2speech.runtime.variants import runner_on
from emg2speech_engines.extras import missing_extra
from emg2speech_engines.graph import Graph, GraphError

# HiFi-GAN takes a quarter of a second and 60 MB for each shape that it meets.
_VOCODER_FRAMES = (48, 80, 112)
_PADDED_FRAMES = tuple(step * 2**power for power in range(3, 12) for step in (4, 5, 6, 7))


class OpenVinoBackend(Backend):
    def __init__(self, loading: Loading) -> None:
        super().__init__(loading)
        self._on_cpu = CpuBackend(loading)
        self._library = _library()
        self._has_bf16 = self._library.has_bf16()
        self._places: list[str] = []
        self._in_blocks: list[tuple[Float32, WindowedRunner]] = []  # With frames to warm each up on.
        loading.resources.callback(self._in_blocks.clear)

    @classmethod
    def why_auto_skips(cls, loading: Loading) -> str | None:
        if loading.brief:
            return "it takes longer to start than it would save"
        processor = this_processor() if any(map(is_hifigan, loading.stages)) else None
        if not processor or not processor.has_amx:
            return "it can be faster only for HiFi-GAN, on a processor with AMX"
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
        """Meet each size of block."""
        for frames, runner in self._in_blocks:
            for size in runner.graph.sizes:
                run_all(runner, np.resize(frames, (1, size, *frames.shape[1:])))

    def _tries_bf16(self, stage: Stage) -> bool:
        if not self._has_bf16 or stage.feeds_a_choice:
            return False
        # A pass in fp32 alone means that bf16 has failed here, and compiling it again would take seconds.
        return self._verdict(stage, "bf16").has_passed or not self._verdict(stage, "fp32").has_passed

    def _verdict(self, stage: Stage, precision: str) -> Verdict:
        setup = f"{self._library.describe()} {self._has_bf16} {precision}"
        return Verdict(self._bundle, stage, setup, self._cache)

    def _proven(self, stage: Stage, precision: str) -> Runner:
        runner = self._open(stage, bf16=precision == "bf16")
        self._verdict(stage, precision).prove(lambda: Check.of(self._bundle, stage).every_path(runner))
        self._places.append(f"{stage.name} in {precision}")
        if isinstance(runner, WindowedRunner) and is_hifigan(stage):
            self._in_blocks.append((self._bundle.check_pair(stage)[0], runner))
        return runner

    def _open(self, stage: Stage, *, bf16: bool) -> Runner:
        def open_graph(variant: GraphVariant) -> Graph:
            graph: Graph = self._library.OpenVinoGraph(
                self._bundle.folder / variant.file,
                contents=self._contents,
                threads=self._cores.count,
                bf16=bf16,
                # Rounding the mel itself would take speech to the very limit.
                splits_input=bf16 and is_hifigan(stage),
                sizes=_padded_sizes(stage, variant),
            )
            return graph

        return runner_on(stage, open_graph)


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
    return ending_at(_VOCODER_FRAMES if is_hifigan(stage) else _PADDED_FRAMES, most)
