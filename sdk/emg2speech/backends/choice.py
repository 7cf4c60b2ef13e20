"""Load a bundle on the engine that was asked for. Only `auto` moves on from one that cannot run."""

import logging
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Protocol

from emg2speech.backends.cpu import cpu_runner
from emg2speech.backends.cuda import CudaBackend
from emg2speech.backends.openvino import OpenVinoBackend
from emg2speech.backends.tensorrt import TensorRtBackend
from emg2speech.bundle import Bundle
from emg2speech.cache import Cache
from emg2speech.errors import EngineError, OutputError
from emg2speech.manifest import Output, Stage, TiledBf16
from emg2speech.pipeline import EngineChoice, Pipeline, Step
from emg2speech.runners import Runner
from emg2speech_engines.graph import GraphError

_logger = logging.getLogger("emg2speech")


class Backend(Protocol):
    @property
    def setup(self) -> str: ...

    def runner(self, stage: Stage) -> Runner:
        """Only once the stage has passed the bundle's check."""

    def warm_up(self) -> None: ...


GPU_BACKENDS: dict[str, Callable[[Bundle, Cache, ExitStack], Backend]] = {
    "tensorrt": TensorRtBackend,
    "cuda": CudaBackend,
}
ENGINES = (*GPU_BACKENDS, "openvino", "cpu")  # Fastest first.


def load_pipeline(
    model: str | os.PathLike[str],
    engine: str,
    threads: int,
    cache: Cache | None = None,
    *,
    until: Output = "audio",
    brief: bool = False,
) -> Pipeline:
    """`brief` tells `auto` that there is too little to speak to repay a slow start."""
    if engine not in ("auto", *ENGINES):
        raise EngineError(f"There is no engine named {engine!r}. Use auto, {', '.join(ENGINES)}.")
    cache = cache or Cache()
    bundle = Bundle.open(model, verify_engines=False, cache=cache)
    passed_over: list[str] = []
    for name in ENGINES if engine == "auto" else [engine]:
        try:
            if brief and engine == "auto" and name == "openvino":
                raise GraphError("it takes longer to start than it would save")
            reason = "; ".join(passed_over) or ("the fastest engine" if engine == "auto" else "asked for")
            return _load(bundle, EngineChoice(name, reason), engine == "auto", threads, cache, until)
        except (GraphError, OutputError) as error:
            passed_over.append(f"{name} cannot run {bundle.name}: {str(error).rstrip('.')}")
            cause = error
            if engine == "auto" and name == "tensorrt" and bundle.manifest.engine_files:
                _logger.warning("The bundle's GPU engines are not used. %s.", passed_over[-1])
    raise EngineError(f"The engine {passed_over[-1]}. For more, see: emg2speech doctor") from cause


def _load(bundle: Bundle, choice: EngineChoice, auto: bool, threads: int, cache: Cache, until: Output) -> Pipeline:
    manifest, engine = bundle.manifest, choice.name
    # Building takes minutes, so it is never done for a bundle that was not exported for a GPU.
    if auto and engine == "tensorrt" and not manifest.engine_files:
        raise GraphError("the bundle has no engines")
    if auto and engine == "openvino" and not any(stage.find(TiledBf16) for stage in manifest.stages):
        raise GraphError("it is faster only for HiFi-GAN in bf16, and the bundle has none")
    with ExitStack() as resources:
        pool = ThreadPoolExecutor(threads, "emg2speech")
        resources.callback(pool.shutdown, wait=False)
        backend: Backend | None = None
        if engine in GPU_BACKENDS:
            backend = GPU_BACKENDS[engine](bundle, cache, resources)
        elif engine == "openvino":
            backend = OpenVinoBackend(bundle, cache, threads, pool)
            if auto and not backend.has_bf16:
                raise GraphError("it is faster only in bf16, which this processor lacks")

        def runner(stage: Stage) -> Runner:
            if backend and stage.accelerated:
                return backend.runner(stage)
            return cpu_runner(stage, bundle.folder, threads=threads, pool=pool)

        steps = []
        for stage in manifest.stages:
            first = runner(stage)
            if engine == "openvino":  # A stream's chunks come in every length, and each would be compiled anew.
                live = cpu_runner(stage.live, bundle.folder, threads=threads, pool=pool)
            else:
                live = first if stage.live is stage else runner(stage.live)
            steps.append(Step(stage, first, live))
            if stage.output == until:
                break
        choice = EngineChoice(engine, f"{choice.reason}; {backend.setup}") if backend else choice
        return Pipeline(
            name=bundle.name,
            input=manifest.input,
            preprocessing=manifest.preprocessing,
            steps=steps,
            engine=choice,
            close=resources.pop_all().close,
            heads=manifest.heads,
            lexicon=manifest.lexicon,
            folder=bundle.folder,
            pool=pool,
            warm_engine=backend.warm_up if backend else lambda: None,
            on_gpu=engine in GPU_BACKENDS,
        )
