"""Compare each variant of a stage with PyTorch, through the runner that will serve it."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import nn

from emg2speech import mel
from emg2speech.agreement import Agreement, compare
from emg2speech.arrays import Float32
from emg2speech.engine import cpu_runner
from emg2speech.manifest import Stage, Whole
from emg2speech.preprocessing import SAMPLES_PER_FRAME
from emg2speech.runners import run_all
from emg2speech_engines.graph import usable_cores
from emg2speech_export.errors import ExportError
from emg2speech_export.models.carry import Carry, Frames


def synthetic_emg(frames: int, channels: int) -> Float32:
    """Bursts of noise at the level of preprocessed EMG."""
    rng = np.random.default_rng(0)
    effort = 1.6 + 1.4 * np.sin(0.3 * np.arange(frames)[:, None, None] + rng.uniform(0, 2 * np.pi, channels))
    return (effort * rng.standard_normal((frames, SAMPLES_PER_FRAME, channels))).astype(np.float32)


def synthetic_mel(frames: int) -> Float32:
    """A breathy buzz whose pitch and loudness wander."""
    seconds = np.arange((frames + 2) * mel.HOP) / mel.SAMPLE_RATE_HZ
    sawtooth = np.cumsum(170 + 40 * np.sin(5 * seconds)) / mel.SAMPLE_RATE_HZ % 1 - 0.5
    breath = 0.01 * np.random.default_rng(0).standard_normal(len(seconds))
    return mel.log_mel(((0.2 + 0.15 * np.cos(11 * seconds)) * (sawtooth + breath)).astype(np.float32))[:frames]


@torch.no_grad()
def reference(model: nn.Module, frames: Float32) -> Float32:
    result: Float32 = model(Frames.of(torch.from_numpy(frames)[None]), Carry()).values[0].numpy()
    return result


def lengths_to_check(stage: Stage, windows: Iterable[int]) -> list[int]:
    """One frame, and both sides of each window and of the block size."""
    edges = {*windows, stage.max_frames - 1 if isinstance(stage, Whole) else stage.block_frames}
    return sorted({1, *edges, *(edge + 1 for edge in edges)} - {0})


def validate(stage: Stage, folder: Path, model: nn.Module, frames: Float32, lengths: Iterable[int]) -> Agreement:
    """The worst agreement on the first `lengths` of `frames`. Raises if any is past its limit."""
    expected = {length: reference(model, frames[:length]) for length in lengths}
    results = []
    for variant in stage.variants:
        alone = msgspec.structs.replace(stage, variants=(stage.portable, variant))
        runner = cpu_runner(alone, folder, threads=usable_cores())
        for length, wanted in expected.items():
            result = compare(run_all(runner, frames[:length]), wanted, output=stage.output, full_precision=True)
            if not result:
                raise ExportError(
                    f"The {variant.__struct_config__.tag} {stage.name} differs from PyTorch on {length} frames: "
                    f"{result}. Nothing was written."
                )
            results.append(result)
    return max(results, key=lambda result: result.error)
