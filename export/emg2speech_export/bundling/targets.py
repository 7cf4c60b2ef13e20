"""Add TensorRT engines to a bundle, from its ONNX graphs alone."""

import re
import shutil

import msgspec

from emg2speech.bundles import Bundle, Stage, TensorRt
from emg2speech.runtime import Progress, climb, longest, sizes_in
from emg2speech.storage import Cache
from emg2speech_engines.cuda.gpu import find_gpu
from emg2speech_engines.graph import GraphError
from emg2speech_engines.tensorrt.build import Build, Request
from emg2speech_engines.tensorrt.ladder import Ladder, ladder_for
from emg2speech_export.errors import ExportError

_CARDS = {"rtx3090": 86, "rtx4090": 89, "rtx5090": 120, "a100": 80, "h100": 90}


def ladder_to(target: str, request: Request | None = None) -> Ladder:
    """`target` is a card, a compute capability such as sm89, or "local"."""
    name = re.sub(r"[ _-]", "", target.lower())
    if name != "local" and name not in _CARDS and not re.fullmatch(r"sm\d{2,3}", name, re.ASCII):
        raise ExportError(f"There is no target {target!r}. Use local, {', '.join(_CARDS)}, or a name like sm89.")
    try:
        capability = find_gpu().compute_capability if name == "local" else _CARDS.get(name) or int(name[2:])
    except GraphError as error:
        raise ExportError(f"Cannot build for --target {target}: {error}.") from error
    ladder = ladder_for(capability, request or Request())
    if not ladder.rungs:
        raise ExportError(f"Cannot build for --target {target}: {'; '.join(ladder.obstacles)}.")
    return ladder


def with_engines(bundle: Bundle, ladder: Ladder, log: Progress) -> tuple[Stage, ...]:
    """Put engines in the bundle's folder, in place of any earlier ones for that GPU and platform."""
    for obstacle in ladder.obstacles:
        log(f"Not tried: {obstacle}.")
    try:
        return tuple(_with_engines(bundle, stage, ladder, log) for stage in bundle.manifest.stages)
    except GraphError as error:
        raise ExportError(f"Nothing was written: {error}.") from error


def _with_engines(bundle: Bundle, stage: Stage, ladder: Ladder, log: Progress) -> Stage:
    if not stage.accelerated:
        return stage
    outcome = climb(bundle, stage, ladder, Cache(trusts_verdicts=False), log)
    build = outcome.engines.build
    log(f"The {bundle.manifest.title(stage)} ends on {build}; {outcome.evidence}.")

    stale = [engine for engine in stage.engines if _replaces(build, engine.build)]
    for engine in stale:
        (bundle.folder / engine.file).unlink()
    variants = [variant for variant in stage.variants if variant not in stale]
    for graph, sizes in sizes_in(bundle.manifest, stage).items():
        name = f"{graph.removesuffix('.onnx')}.sm{build.compute_capability}.{build.platform}.engine"
        shutil.copyfile(outcome.engines.files[graph].path, bundle.folder / name)
        frames = longest(stage, sizes)
        variants.append(TensorRt(file=name, frames=frames, build=build, graph=graph, sizes=sizes, asked=ladder.request))
    live = {} if stage.live is stage else {"streaming": _with_engines(bundle, stage.live, ladder, log)}
    return msgspec.structs.replace(stage, variants=tuple(variants), **live)


def _replaces(new: Build, old: Build) -> bool:
    return old.compute_capability == new.compute_capability and old.platform in (new.platform, "")
