"""What this machine has, which engines really start on it, and how to mend those that do not."""

import platform
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from emg2speech.backends.check import check_runner
from emg2speech.backends.choice import ENGINES, load_pipeline
from emg2speech.bundle import DEMO, Bundle
from emg2speech.command import one_line
from emg2speech.errors import Emg2SpeechError, EngineError
from emg2speech.isolation import last_line_of
from emg2speech.manifest import Portable
from emg2speech_engines.cuda.gpu import find_gpu
from emg2speech_engines.graph import GraphError, usable_cores
from emg2speech_engines.onnx_runtime import SWAP_COMMAND
from emg2speech_engines.tensorrt.libraries import FULL, RTX, install_command, installed_version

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
    versions = {name: _version(name) for name in _PACKAGES} | {name: installed_version(name) for name in (FULL, RTX)}
    yield from (f"{name}: {version or 'not installed'}" for name, version in versions.items())
    if versions["onnxruntime"] and versions["onnxruntime-gpu"]:
        yield f"problem: onnxruntime and onnxruntime-gpu overwrite each other. Run: {SWAP_COMMAND}"
    elif not versions["onnxruntime-gpu"]:
        yield f"for --engine cuda, run: {SWAP_COMMAND}"
    if not (versions[FULL] or versions[RTX]) or not versions["cuda-bindings"]:
        yield f"for --engine tensorrt, {install_command(RTX)}"
    yield f"bundle: {'; '.join(stage.description for stage in bundle.manifest.stages)}"
    for engine in ENGINES:
        try:
            verdict = last_line_of(__name__, engine, bundle.folder)
        except EngineError as error:
            verdict = str(error)
        yield f"engine {engine}: {verdict.replace(str(bundle.folder), 'BUNDLE').replace(str(Path.home()), '~')}"


def try_engine(engine: str, model: str) -> str:
    """An empty cache makes it check again, whatever it found before."""
    bundle, started, findings = Bundle.open(model), time.perf_counter(), []
    with tempfile.TemporaryDirectory() as cache:
        try:
            pipeline = load_pipeline(model, engine, usable_cores(), cache)
            for stage, step in zip(bundle.manifest.stages, pipeline.steps, strict=True):
                if stage.find(Portable):
                    result = check_runner(stage, step.runner, *bundle.check_pair(stage))
                    if not result:
                        raise EngineError(f"Its {stage.name} fails the bundle's check, with {result}.")
                    findings.append(f"{stage.name}: {result}")
            pipeline.close()
        except (Emg2SpeechError, GraphError) as error:
            # What the engine itself said, without the advice to run this very command.
            return f"does not work: {one_line(error.__cause__ or error)}"
    return f"works ({time.perf_counter() - started:.1f} s to load and check). {'; '.join(findings)}"


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


if __name__ == "__main__":
    print(try_engine(*sys.argv[1:]))
