"""Add TensorRT engines to a bundle, from its ONNX graphs alone."""

import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec
import onnx

from emg2speech.backends.check import check_stage
from emg2speech.backends.engine_files import built_engine, jobs_for
from emg2speech.bundle import Bundle
from emg2speech.cache import Cache
from emg2speech.manifest import Stage, TensorRt
from emg2speech_engines.cuda.gpu import find_gpu
from emg2speech_engines.graph import FixedShapes, GraphError, usable_cores
from emg2speech_engines.onnx_runtime import CpuGraph
from emg2speech_engines.specialize import specialized
from emg2speech_engines.tensorrt.building import Job, choose_build
from emg2speech_engines.tensorrt.libraries import Build, Precision
from emg2speech_export.errors import ExportError

_CARDS = {"rtx3090": 86, "rtx4090": 89, "rtx5090": 120, "a100": 80, "h100": 90}


def build_for(target: str, *, builder: str | None = None, precision: Precision = "fp16", plugins: bool = True) -> Build:
    """`target` is a card, a compute capability such as sm89, or "local"."""
    name = re.sub(r"[ _-]", "", target.lower())
    if name != "local" and name not in _CARDS and not re.fullmatch(r"sm\d{2,3}", name, re.ASCII):
        raise ExportError(f"There is no target {target!r}. Use local, {', '.join(_CARDS)}, or a name like sm89.")
    try:
        capability = find_gpu().compute_capability if name == "local" else _CARDS.get(name) or int(name[2:])
        return choose_build(capability, library=builder, precision=precision, plugins=plugins)
    except GraphError as error:
        raise ExportError(f"Cannot build for --target {target}: {str(error).rstrip('.')}.") from error


def with_engines(bundle: Bundle, stage: Stage, build: Build, log: Callable[[str], None]) -> Stage:
    """Put engines in the bundle's folder, in place of any earlier ones for that compute capability."""
    if not stage.accelerated:
        return stage
    stale = [engine for engine in stage.engines if engine.build.compute_capability == build.compute_capability]
    variants = [variant for variant in stage.variants if variant not in stale]
    for engine in stale:
        (bundle.folder / engine.file).unlink()
    jobs = jobs_for(bundle, stage, build)
    _validate(bundle, stage, jobs)
    for job in jobs:
        name = f"{Path(job.graph).stem}.sm{build.compute_capability}.{job.frames}.engine"
        shutil.copyfile(built_engine(bundle, job, Cache(), log), bundle.folder / name)
        variants.append(TensorRt(file=name, frames=job.frames, build=job.build))
    live = {} if stage.live is stage else {"streaming": with_engines(bundle, stage.live, build, log)}
    return msgspec.structs.replace(stage, variants=tuple(variants), **live)


def _validate(bundle: Bundle, stage: Stage, jobs: list[Job]) -> None:
    """The engines may not run here, but the graph that they are built from can. Its sizes differ only in shape."""
    job = jobs[-1]
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(specialized(job), path := Path(scratch, Path(job.graph).name))
        graph = CpuGraph(path, threads=usable_cores())
        result = check_stage(
            stage, graph if job.dynamic else FixedShapes({job.frames: graph}), *bundle.check_pair(stage)
        )
    if not result:
        raise ExportError(
            f"In {job.build.precision} the {stage.name} differs from PyTorch: {result}. Try --precision fp32."
        )
