"""Batches of whole utterances. Their EMG is joined end to end and cut into rows, so that little is padding."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from emg2speech_engines.arithmetic import ceil_div
from emg2speech_training.mel.features import NO_PHONE, Example, Stored

# PyTorch compiles a CPU's kernels anew for each shape, which costs a small model a third more time.
_LENGTH_STEP = 25


class Batch(NamedTuple):
    emg: Tensor  # (rows, frames, samples a frame, channels)
    emg_frames: list[int]  # Of each utterance.
    mel: Tensor  # (utterances, frames, bins)
    phones: Tensor  # (utterances, frames)
    target_frames: Tensor
    silent: list[int]  # The utterances whose targets are not in step with their EMG.
    with_chaos: bool = False


def group(utterances: Sequence[Stored], frames: int) -> Iterator[list[Stored]]:
    """Consecutive utterances of at most `frames` in all. A longer one stands alone."""
    current: list[Stored] = []
    total = 0
    for utterance in utterances:
        if current and total + utterance.frames > frames:
            yield current
            current = []
            total = 0
        current.append(utterance)
        total += utterance.frames
    yield current


def pack(examples: Sequence[Example], row_frames: int, device: torch.device) -> Batch:
    """Rows of equal length, at most `row_frames`. The EMG starts again to fill the last, and no loss counts that."""
    emg = np.concatenate([example.emg for example in examples])
    rows = ceil_div(len(emg), row_frames)
    length = min(row_frames, _LENGTH_STEP * ceil_div(len(emg), rows * _LENGTH_STEP))
    filled = np.pad(emg, ((0, rows * length - len(emg)), (0, 0), (0, 0)), "wrap")
    mels, phones = ([torch.from_numpy(getattr(example, name)) for example in examples] for name in ("mel", "phones"))
    return Batch(
        torch.from_numpy(filled.reshape(rows, length, *emg.shape[1:])).to(device),
        [len(example.emg) for example in examples],
        pad_sequence(mels, batch_first=True).to(device),
        pad_sequence(phones, batch_first=True, padding_value=NO_PHONE).to(device),
        torch.tensor([len(mel) for mel in mels], device=device),
        [index for index, example in enumerate(examples) if example.silent],
    )
