"""OpenVINO: in bf16 where the processor has it and the stage passes the bundle's check in it, and else in fp32.

Stateful stages stay on ONNX Runtime, since OpenVINO cannot compile a `Scan` of free length.
"""

import functools
from concurrent.futures import Executor

from emg2speech.backends.check import check_runner, prove
from emg2speech.backends.cpu import cpu_runner, in_blocks
from emg2speech.bundle import Bundle
from emg2speech.cache import Cache
from emg2speech.manifest import Portable, Stage, Stateful, Tiled, TiledBf16, Windowed
from emg2speech.runners import Runner
from emg2speech_engines.graph import GraphError


class OpenVinoBackend:
    def __init__(self, bundle: Bundle, cache: Cache, threads: int, pool: Executor) -> None:
        if all(isinstance(stage, Stateful) or not stage.accelerated for stage in bundle.manifest.stages):
            raise GraphError("it runs no stateful stage, and the bundle has no other graph")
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
        if isinstance(stage, Stateful):
            self._places.setdefault(stage.name, "on ONNX Runtime")
            return cpu_runner(stage, self._bundle.folder, threads=self._threads)
        if self.has_bf16 and stage.portable.allows_fp16:
            variants: list[TiledBf16 | Portable | None] = [stage.find(TiledBf16), stage.portable]
            for variant in filter(None, variants):
                try:
                    return self._proven(stage, variant, "bf16")
                except GraphError:
                    continue
        return self._proven(stage, (isinstance(stage, Windowed) and stage.find(Tiled)) or stage.portable, "fp32")

    def _proven(self, stage: Stage, variant: Portable | Tiled | TiledBf16, precision: str) -> Runner:
        open_graph = functools.partial(
            self._runtime.OpenVinoGraph, self._bundle.folder / variant.file, bf16=precision == "bf16"
        )

        @functools.cache  # Compiled once, and not at all if it is known to fail.
        def runner() -> Runner:
            if isinstance(variant, Portable):
                return stage.runner(open_graph(threads=self._threads))
            graph = open_graph(threads=1, callers=self._threads)
            return in_blocks(stage.runner(graph), self._pool, self._threads, trims=True)

        setup = f"{self._runtime.describe()} {variant.file} {precision}"
        prove(self._bundle, stage, setup, self._cache, lambda *pair: check_runner(stage, runner(), *pair))
        self._places[stage.name] = f"in {precision}"
        return runner()
