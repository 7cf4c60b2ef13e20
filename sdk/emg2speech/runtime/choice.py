"""Load a bundle on the engine that was asked for. Only `auto` moves on from one that cannot run."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from emg2speech.bundles import Bundle, Output, Stage
from emg2speech.errors import EngineError, OutputError
from emg2speech.parallel import Cores, LastingPool
from emg2speech.runtime.backends import BACKENDS
from emg2speech.runtime.backends.base import Backend, Loading
from emg2speech.runtime.backends.cpu import CpuBackend
from emg2speech.runtime.backends.plain import cpu_runner
from emg2speech.runtime.pipeline import EngineChoice, LoadedStage, Pipeline
from emg2speech.runtime.words.writing import load_words
from emg2speech.storage import Cache
from emg2speech_engines.graph import GraphError, usable_cores

_logger = logging.getLogger("emg2speech")


def load_pipeline(
    model: str | os.PathLike[str],
    *,
    engine: str = "auto",
    threads: int | None = None,
    cache: Cache | None = None,
    until: Output = "audio",
    brief: bool = False,
) -> Pipeline:
    """Stages after the one that gives `until` are left out. `brief` tells `auto` that a slow start will not pay."""
    if engine != "auto" and engine not in BACKENDS:
        raise EngineError(f"There is no engine named {engine!r}. Use auto, {', '.join(BACKENDS)}.")
    if threads is not None and threads < 1:
        raise EngineError(f"threads must be at least 1, not {threads}.")
    cache = cache or Cache()
    bundle = Bundle.open(model, verify=False, cache=cache)
    threads = threads or usable_cores()
    contents = bundle.verified_graphs(threads)
    stages = _stages_until(bundle.manifest.stages, until)
    voice_stages = bundle.manifest.voice_stages if until == "audio" else ()
    is_auto = engine == "auto"
    passed_over: list[str] = []
    for name in BACKENDS if is_auto else [engine]:
        reason = "; ".join(passed_over) or ("the fastest engine" if is_auto else "asked for")
        try:
            with ExitStack() as resources:
                cores = _cores(threads, resources)
                loading = Loading(
                    bundle=bundle,
                    contents=contents,
                    stages=[*stages, *voice_stages],
                    cache=cache,
                    cores=cores,
                    resources=resources,
                    brief=brief,
                )
                unsuitable = BACKENDS[name].why_auto_skips(loading) if is_auto else None
                if unsuitable:
                    raise GraphError(unsuitable)
                pipeline = _load(EngineChoice(name, reason), loading, until)
                contents.clear()  # Each graph has taken those that it needs.
                return pipeline
        except (GraphError, OutputError) as error:
            cause = error
            passed_over.append(f"{name} cannot run {bundle.name}: {str(error).rstrip('.')}")
            if is_auto and BACKENDS[name].is_expected(bundle):
                _logger.warning("The bundle's GPU engines are not used. %s.", passed_over[-1])
    raise EngineError(f"The engine {passed_over[-1]}. For more, see: emg2speech doctor") from cause


def _load(choice: EngineChoice, loading: Loading, until: Output) -> Pipeline:
    bundle = loading.bundle
    backend = BACKENDS[choice.name](loading)
    stages = [_loaded(stage, backend, loading) for stage in _stages_until(bundle.manifest.stages, until)]
    voice = None
    if bundle.manifest.voice and until == "audio":
        # A voice has no engines, and takes a CPU a small part of the time that it speaks for.
        voice_backend = CpuBackend(loading) if backend.on_gpu else backend
        voice = [_loaded(stage, voice_backend, loading).runner for stage in bundle.manifest.voice_stages]
    words = load_words(bundle, voice, threads=loading.cores.count, contents=loading.contents)
    if backend.setup:
        choice = replace(choice, reason=f"{choice.reason}; {backend.setup}")
    return Pipeline(
        name=bundle.name,
        input=bundle.manifest.input,
        preprocessing=bundle.manifest.preprocessing,
        stages=stages,
        engine=choice,
        cores=backend.preprocessing_cores,
        on_gpu=backend.on_gpu,
        warm_engine=backend.warm_up,
        release=loading.resources.pop_all().close,
        bundle=bundle,
        words=words,
    )


def _loaded(stage: Stage, backend: Backend, loading: Loading) -> LoadedStage:
    if stage.accelerated:
        runner = backend.runner(stage)
        return LoadedStage(stage, runner, backend.live_runner(stage, runner))
    runner = cpu_runner(stage, loading.bundle.folder, loading.cores, loading.contents)
    return LoadedStage(stage, runner, runner)


def _cores(count: int, resources: ExitStack) -> Cores:
    pool = LastingPool(count)
    resources.callback(pool.shutdown, wait=False)
    return Cores(pool, count)


def _stages_until(stages: Sequence[Stage], output: Output) -> Sequence[Stage]:
    outputs = [stage.output for stage in stages]
    return stages[: outputs.index(output) + 1] if output in outputs else stages
