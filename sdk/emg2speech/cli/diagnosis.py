"""What this machine has, which engines really start on it, and how to mend those that do not."""

import platform
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from emg2speech.bundles import DEMO, Bundle, Portable
from emg2speech.command import one_line
from emg2speech.errors import Emg2SpeechError, EngineError
from emg2speech.runtime import BACKENDS, Check, load_pipeline
from emg2speech.storage import Cache
from emg2speech_engines import child
from emg2speech_engines.cuda.gpu import find_gpu
from emg2speech_engines.extras import installed_version
from emg2speech_engines.graph import GraphError, usable_cores
from emg2speech_engines.onnx_runtime_cuda import swap_command
from emg2speech_engines.tensorrt import libraries
from emg2speech_engines.tensorrt.build import FULL, RTX

_PACKAGES = (
    "emg2speech",
    "numpy",
    "onnxruntime",
    "onnxruntime-gpu",
    "cuda-bindings",
    "onnx",
    "openvino",
    "triton",
    "torch",
)


def report(model: str | None) -> Iterator[str]:
    """It names no folder of this machine, so that it can be pasted into a bug report."""
    bundle = Bundle.open(model or DEMO)
    yield f"system: {platform.platform()}, Python {platform.python_version()}, {usable_cores()} cores"
    try:
        yield f"gpu: {find_gpu()}"
    except GraphError as error:
        yield f"gpu: {error}"
    versions = {name: installed_version(name) for name in _PACKAGES}
    yield from (f"{name}: {version or 'not installed'}" for name, version in versions.items())
    builders = {name: libraries.installed(name) for name in (FULL, RTX)}
    yield from (f"{name}: {library or 'not installed'}" for name, library in builders.items())
    if versions["onnxruntime"] and versions["onnxruntime-gpu"]:
        yield f"problem: onnxruntime and onnxruntime-gpu overwrite each other. Run: {swap_command()}"
    elif not versions["onnxruntime-gpu"]:
        yield f"for --engine cuda, run: {swap_command()}"
    if not any(builders.values()) or not versions["cuda-bindings"]:
        yield f"for --engine tensorrt, {libraries.how_to_install(RTX)}"
    yield f"bundle: {'; '.join(stage.description for stage in bundle.manifest.stages)}"
    for engine in BACKENDS:
        try:
            verdict = child.call(try_engine, engine, str(bundle.folder))
        except GraphError as error:
            verdict = f"does not work: {error}"
        yield f"engine {engine}: {verdict.replace(str(bundle.folder), 'BUNDLE').replace(str(Path.home()), '~')}"


def try_engine(engine: str, model: str) -> str:
    """It checks again whatever was found before, and later loads go by what it finds."""
    bundle = Bundle.open(model)
    started = time.perf_counter()
    findings = []
    try:
        with closing(load_pipeline(model, engine=engine, cache=Cache(trusts_verdicts=False))) as pipeline:
            for loaded in pipeline.stages:
                if loaded.stage.find(Portable):
                    result = Check.of(bundle, loaded.stage).runner(loaded.runner)
                    if not result:
                        raise EngineError(f"Its {loaded.stage.name} fails the bundle's check, with {result}.")
                    findings.append(f"{loaded.stage.name}: {result}")
    except (Emg2SpeechError, GraphError) as error:
        # What the engine itself said, without the advice to run this very command.
        return f"does not work: {one_line(error.__cause__ or error)}"
    seconds = time.perf_counter() - started
    return f"works ({seconds:.1f} s to load and check). {'; '.join([*findings, pipeline.engine.reason])}"
