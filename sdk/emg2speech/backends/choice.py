"""Load a bundle on the engine that was asked for. Only `auto` moves on from one that cannot run."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Protocol

from emg2speech.backends.cpu import cpu_runner
from emg2speech.backends.cuda import CudaBackend
from emg2speech.backends.tensorrt import TensorRtBackend
from emg2speech.bundle import Bundle
from emg2speech.cache import Cache
from emg2speech.errors import EngineError, OutputError
from emg2speech.manifest import Output, Stage
from emg2speech.pipeline import EngineChoice, Pipeline, Step
from emg2speech.runners import Runner
from emg2speech_engines.graph import GraphError


class GpuBackend(Protocol):
    setup: str

    def runner(self, stage: Stage) -> Runner:
        """Only once the stage has passed the bundle's check."""


GPU_BACKENDS: dict[str, Callable[[Bundle, Cache, ExitStack], GpuBackend]] = {
    "tensorrt": TensorRtBackend,
    "cuda": CudaBackend,
}
ENGINES = (*GPU_BACKENDS, "cpu")  # Fastest first.


def load_pipeline(
    model: str | os.PathLike[str],
    engine: str,
    threads: int,
    cache_dir: str | os.PathLike[str] | None,
    *,
    until: Output = "audio",
) -> Pipeline:
    if engine not in ("auto", *ENGINES):
        raise EngineError(f"There is no engine named {engine!r}. Use auto, {', '.join(ENGINES)}.")
    cache = Cache(cache_dir)
    bundle = Bundle.open(model, verify_engines=False, cache=cache)
    passed_over: list[str] = []
    for name in ENGINES if engine == "auto" else [engine]:
        try:
            # Building takes minutes, so it is never done for a bundle that was not exported for a GPU.
            if engine == "auto" and name == "tensorrt" and not any(s.engines for s in bundle.manifest.stages):
                raise GraphError("the bundle has no engines")
            reason = "; ".join(passed_over) or ("the fastest engine" if engine == "auto" else "asked for")
            return _load(bundle, name, reason, threads, cache, until)
        except (GraphError, OutputError) as error:
            passed_over.append(f"{name} cannot run {bundle.name}: {str(error).rstrip('.')}")
            cause = error
    raise EngineError(f"The engine {passed_over[-1]}. For more, see: emg2speech doctor") from cause


def _load(bundle: Bundle, engine: str, reason: str, threads: int, cache: Cache, until: Output) -> Pipeline:
    manifest = bundle.manifest
    with ExitStack() as resources:
        pool = ThreadPoolExecutor(threads, "emg2speech")
        resources.callback(pool.shutdown, wait=False)
        on_cpu = partial(cpu_runner, folder=bundle.folder, threads=threads, pool=pool)
        gpu = GPU_BACKENDS[engine](bundle, cache, resources) if engine in GPU_BACKENDS else None

        def runner(stage: Stage) -> Runner:
            return gpu.runner(stage) if gpu and stage.accelerated else on_cpu(stage)

        steps = []
        for stage in manifest.stages:
            first = runner(stage)
            steps.append(Step(stage, first, first if stage.live is stage else runner(stage.live)))
            if stage.output == until:
                break
        choice = EngineChoice(engine, f"{reason}; {gpu.setup}" if gpu else reason)
        text = (manifest.heads, manifest.lexicon, bundle.folder)
        close = resources.pop_all().close
        return Pipeline(bundle.name, manifest.input, manifest.preprocessing, steps, choice, close, *text)
