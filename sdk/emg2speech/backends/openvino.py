"""OpenVINO: in bf16 where the processor has it and the stage passes the bundle's check in it, and else in fp32."""

from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace

import msgspec

from emg2speech.agreement import worst
from emg2speech.backends.check import Check, Verdict
from emg2speech.backends.cpu import cpu_runner
from emg2speech.backends.fixed_blocks import FixedBlocksRunner
from emg2speech.bundle import Bundle
from emg2speech.cache import Cache
from emg2speech.manifest import Portable, SinglePass, Stage, Tiled, TiledBf16, Whole, Windowed
from emg2speech.runners import Runner, StatefulRunner
from emg2speech_engines.graph import Graph, GraphError

# HiFi-GAN takes a quarter of a second and 60 MB for each shape that it meets.
_KEPT_FRAMES = (24, 48, 80, 112)
_PADDED_FRAMES = tuple(step * 2**power for power in range(3, 12) for step in (4, 5, 6, 7))

_Graph = Portable | Tiled | TiledBf16


class OpenVinoBackend:
    def __init__(self, bundle: Bundle, cache: Cache, threads: int, pool: Executor) -> None:
        try:
            from emg2speech_engines import openvino_runtime
        except ModuleNotFoundError as error:
            raise GraphError(
                f'it needs {error.name}. In the emg2speech checkout, run: pip install ".[openvino]"'
            ) from error
        self._bundle, self._cache, self._threads, self._pool = bundle, cache, threads, pool
        self._runtime, self._places = openvino_runtime, dict[str, str]()
        self.has_bf16 = openvino_runtime.has_bf16()

    @property
    def setup(self) -> str:
        return ", ".join([self._runtime.describe(), *map(" ".join, self._places.items())])

    def runner(self, stage: Stage) -> Runner:
        if not stage.portable.allows_fp16:  # It needs every bit, and OpenVINO's integers have only 32.
            self._places[stage.name] = "on ONNX Runtime"
            return cpu_runner(stage, self._bundle.folder, threads=self._threads)
        exact = (isinstance(stage, Windowed) and stage.find(Tiled)) or stage.portable
        # A portable vocoder would round the mel itself, which takes speech to the very limit.
        rounded = stage.find(TiledBf16) if stage.output == "audio" else stage.portable
        if rounded and self.has_bf16:
            # A pass in fp32 alone means that bf16 has failed here, and compiling it again would take seconds.
            has_failed = self._verdict(stage, exact, "fp32").has_passed
            if self._verdict(stage, rounded, "bf16").has_passed or not has_failed:
                with suppress(GraphError):
                    return self._proven(stage, rounded, "bf16")
        return self._proven(stage, exact, "fp32")

    def warm_up(self) -> None:
        """Its runners name the lengths that warm them."""

    def _verdict(self, stage: Stage, variant: _Graph, precision: str) -> Verdict:
        setup = f"{self._runtime.describe()} {self.has_bf16} {variant.file} {precision}"
        return Verdict(self._bundle, stage, setup, self._cache)

    def _proven(self, stage: Stage, variant: _Graph, precision: str) -> Runner:
        runner = self._open(stage, variant, precision == "bf16")
        paths = [runner]
        if isinstance(runner, StatefulRunner) and runner.single_pass:
            paths.append(replace(runner, single_pass=None))
        verdict = self._verdict(stage, variant, precision)
        verdict.prove(lambda: worst(map(Check.of(self._bundle, stage).runner, paths)))
        self._places[stage.name] = f"in {precision}"
        return runner

    def _open(self, stage: Stage, variant: _Graph, bf16: bool) -> Runner:
        folder, threads = self._bundle.folder, self._threads

        def padded(file: str, longest: int) -> Graph:
            sizes = (*(size for size in _PADDED_FRAMES if size < longest), longest)
            graph: Graph = self._runtime.OpenVinoGraph(folder / file, threads=threads, bf16=bf16, sizes=sizes)
            return graph

        if isinstance(stage, Whole):  # It has no mask, so it cannot be padded.
            return stage.runner(self._runtime.OpenVinoGraph(folder / variant.file, threads=threads, bf16=bf16))
        if not isinstance(stage, Windowed):
            runner = stage.runner(padded(variant.file, stage.block_frames))
            if isinstance(runner, StatefulRunner) and (short := stage.find(SinglePass)):
                single = padded(short.file, short.max_frames)
                return replace(runner, single_pass=single, single_pass_frames=short.max_frames)
            return runner
        if isinstance(variant, Portable):
            return stage.runner(padded(variant.file, stage.left_frames + stage.block_frames + stage.right_frames))
        return FixedBlocksRunner(
            self._runtime.OpenVinoGraph(
                folder / variant.file, threads=1, callers=threads, bf16=bf16, sizes=_KEPT_FRAMES
            ),
            stage.left_frames,
            stage.right_frames,
            stage.block_frames,
            pool=self._pool,
            workers=threads,
            short=cpu_runner(msgspec.structs.replace(stage, variants=(stage.portable,)), folder, threads=threads),
        )
