"""Compare each variant of a stage with PyTorch, through the runner that will serve it."""

from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from emg2speech.arrays import Float32
from emg2speech.bundles import Stage, Whole
from emg2speech.parallel import Cores
from emg2speech.runners import run_all
from emg2speech.runtime import cpu_runner
from emg2speech.tolerances import Agreement, compare, worst
from emg2speech_engines.graph import usable_cores
from emg2speech_export.errors import ExportError


def lengths_to_check(stage: Stage, windows: Iterable[int]) -> list[int]:
    """One frame, and both sides of each window and of the block size."""
    edges = {*windows, stage.max_frames - 1 if isinstance(stage, Whole) else stage.block_frames}
    return sorted({1, *edges, *(edge + 1 for edge in edges)} - {0})


def validate(
    stage: Stage, folder: Path, reference: Callable[[Float32], Float32], frames: Float32, lengths: Iterable[int]
) -> Agreement:
    """The worst agreement on the first `lengths` of `frames`. Raises if any is past its limit."""
    expected = {length: reference(frames[:length]) for length in lengths}
    results = []
    for form, variant in ((each, variant) for each in stage.forms for variant in each.variants):
        alone = msgspec.structs.replace(form, variants=(form.portable, variant))
        runner = cpu_runner(alone, folder, Cores(count=usable_cores()))
        for length, wanted in expected.items():
            found = run_all(runner, frames[None, :length])[0]
            result = compare(found, wanted, output=stage.output, full_precision=True)
            results.append(result)
            if not result:
                raise ExportError(
                    f"The {variant.__struct_config__.tag} {stage.name} differs from PyTorch on {length} frames: "
                    f"{result}. Nothing was written."
                )
    return worst(results)
