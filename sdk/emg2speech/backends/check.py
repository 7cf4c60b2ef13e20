"""Every engine but the plain CPU one proves itself on the bundle's check input before it serves anything."""

import hashlib
from collections.abc import Callable

import numpy as np

from emg2speech.agreement import Agreement, compare, worst
from emg2speech.arrays import Float32
from emg2speech.bundle import Bundle
from emg2speech.cache import Cache
from emg2speech.manifest import Stage
from emg2speech.runners import Runner, run_all
from emg2speech_engines.graph import FixedShapes, Graph, GraphError

_PASSED = b"passed"


def check_stage(stage: Stage, graph: Graph, frames: Float32, expected: Float32) -> Agreement:
    """The worst result over the graph's shapes, each used alone, with state carried from call to call."""
    shapes: list[Graph] = [FixedShapes({size: graph}) for size in graph.sizes]
    return worst(check_runner(stage, stage.runner(alone), frames, expected) for alone in shapes or [graph])


def check_runner(stage: Stage, runner: Runner, frames: Float32, expected: Float32) -> Agreement:
    return compare(np.asarray(run_all(runner, frames[None]))[0], expected, output=stage.output, full_precision=False)


def prove(
    bundle: Bundle, stage: Stage, setup: str, cache: Cache, check: Callable[[Float32, Float32], Agreement]
) -> None:
    """`setup` names the device, the library and its version: all that the verdict depends on beside the bundle."""
    subject = f"{setup} {stage.portable.file} {sorted(bundle.manifest.sha256.items())}"
    name = f"{hashlib.sha256(subject.encode()).hexdigest()}.verdict"
    if (verdict := cache.read(name)) is None:
        result = check(*bundle.check_pair(stage))
        cache.write(name, verdict := _PASSED if result else str(result).encode())
    if verdict != _PASSED:
        raise GraphError(f"its {stage.name} fails the bundle's check, with {verdict.decode(errors='replace')}")
