"""Which TensorRT engines a stage needs, and building them through the cache. Export and loading share this."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from emg2speech.atomic import replacing
from emg2speech.bundle import Bundle
from emg2speech.cache import Cache
from emg2speech.manifest import Stage, Stateful, Whole
from emg2speech_engines.tensorrt import building
from emg2speech_engines.tensorrt.libraries import Build


def fixed_sizes(stage: Stage, *, live: bool) -> tuple[int, ...]:
    """The lengths that a GPU runs a stage at. Each engine holds a copy of the weights, so there are few."""
    if isinstance(stage, Whole):
        return (stage.max_frames,)
    if isinstance(stage, Stateful):
        # A live stream must be able to take a single frame.
        return (1, 8, 128, 512) if live else (128, 512)
    # Every shape holds the context with a third to spare.
    least = 1 << (3 * (stage.left_frames + stage.right_frames) // 2).bit_length()
    return tuple(sorted({max(least, size) for size in (128, 512)}))


def jobs_for(bundle: Bundle, stage: Stage, build: Build) -> list[building.Job]:
    if not stage.portable.allows_fp16:
        build = replace(build, precision="fp32")
    if dynamic := isinstance(stage, Whole):
        # Plugins leak GPU memory when shapes change (NVIDIA/TensorRT issue 4849).
        build = replace(build, plugins=False)
    graph, sizes = (
        str(bundle.folder / stage.portable.file),
        fixed_sizes(stage, live=bundle.manifest.preprocessing.causal),
    )
    return [building.Job(graph=graph, frames=size, dynamic=dynamic, build=build) for size in sizes]


def built_engine(bundle: Bundle, job: building.Job, cache: Cache, log: Callable[[str], None]) -> Path:
    engines = bundle.manifest.engine_files
    sources = sorted(item for item in bundle.manifest.sha256.items() if item[0] not in engines)
    path = cache.folder / f"{job.cache_key(f'{Path(job.graph).name} {sources}')}.engine"
    subject = f"{Path(job.graph).stem} at {'up to ' * job.dynamic}{job.frames} frames ({job.build})"
    if not path.exists():
        log(f"Building the {subject}")
        with replacing(path) as draft:
            building.build_engine(job, draft)
    return path
