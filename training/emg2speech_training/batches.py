"""Batches of whole utterances, joined end to end and cut into rows, so that little is padding."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from emg2speech.arrays import Float32
from emg2speech_training.features import NO_PHONE, Example


class Batch(NamedTuple):
    """Each is (rows, frames, ...)."""

    emg: Tensor
    mel: Tensor
    phones: Tensor
    mask: Tensor


def group(examples: Sequence[Example], frames: int) -> Iterator[list[Example]]:
    """Consecutive examples of at most `frames` in all. A longer example stands alone."""
    current: list[Example] = []
    total = 0
    for example in examples:
        if current and total + len(example.mel) > frames:
            yield current
            current, total = [], 0
        current.append(example)
        total += len(example.mel)
    yield current


def augment(emg: Float32, max_shift: int, gain_jitter: float, rng: np.random.Generator) -> Float32:
    """Shift left by less than a frame, and scale each channel a little."""
    channels, shift = emg.shape[2], int(rng.integers(max_shift + 1))
    shifted = np.pad(emg.reshape(-1, channels)[shift:], ((0, shift), (0, 0)))
    shifted *= rng.lognormal(0, gain_jitter, (1, channels)).astype(np.float32)
    return shifted.reshape(emg.shape)


def pack(examples: Sequence[Example], row_frames: int, device: torch.device) -> Batch:
    """Rows of equal length, at most `row_frames`."""
    total = sum(len(example.mel) for example in examples)
    rows = -(-total // row_frames)

    def cut(arrays: list[np.ndarray], fill: int = 0) -> Tensor:
        padding = np.full((-total % rows, *arrays[0].shape[1:]), fill, arrays[0].dtype)
        return torch.from_numpy(np.concatenate([*arrays, padding]).reshape(rows, -1, *padding.shape[1:])).to(device)

    return Batch(
        cut([example.emg for example in examples]),
        cut([example.mel for example in examples]),
        cut([example.phones for example in examples], NO_PHONE),
        cut([np.ones(total, np.float32)]),
    )
