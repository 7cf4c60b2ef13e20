"""Random changes that make a few minutes of EMG stand for other days, speeds and electrodes."""

import numpy as np
import torch
from torch import Tensor

from emg2speech.arrays import Indices
from emg2speech.preprocessing import Columns
from emg2speech_engines.arithmetic import ceil_div
from emg2speech_export.models.phone_net import Parts
from emg2speech_training.recipes import WordRecipe
from emg2speech_training.words.rows import STEPS

_MASK_FRAMES = 5


def at_another_speed(steps: int, recipe: WordRecipe, rng: np.random.Generator) -> Indices:
    """Which of a row's fine steps are its frames."""
    speed = np.exp(rng.uniform(-recipe.stretch, recipe.stretch))
    return np.arange(rng.uniform(0, min(STEPS, steps)), steps, STEPS * speed).astype(int)


def disturbed(parts: Parts, utterances: Tensor, columns: Columns, recipe: WordRecipe) -> Parts:
    """`utterances` numbers the utterance that each frame is from."""
    rows, time, electrodes, _ = parts.changing.shape
    count = int(utterances.max()) + 1
    device = utterances.device

    def each_utterance(*shape: int) -> Tensor:
        return torch.randn(count, *shape, device=device)

    shifts = torch.zeros(count, *parts.changing.shape[2:], device=device)
    scales = torch.ones_like(shifts)
    jitter = recipe.gain_jitter
    # More rest around the words raises every level alike, since levels are relative to the recording's mean.
    shifts[:, :, : columns.powers] = jitter * (each_utterance(electrodes, 1) + each_utterance(1, 1) + 0.5)
    scales[:, :, columns.powers :][:, :, : columns.slow] = (jitter * 2 / 3 * each_utterance(electrodes, 1)).exp()
    gains = (jitter / 2 * each_utterance(electrodes, 1)).exp()

    spans = ceil_div(time, _MASK_FRAMES)
    is_kept = torch.rand(rows, spans, electrodes, 1, device=device) >= recipe.mask_share
    is_kept &= torch.rand(rows, spans, 1, 1, device=device) >= recipe.mask_share / 2
    is_live = torch.rand(count, electrodes, 1, device=device) >= recipe.mask_share / 3
    is_kept = is_kept.repeat_interleave(_MASK_FRAMES, dim=1)[:, :time] & is_live[utterances]
    return Parts(
        changing=torch.addcmul(shifts[utterances], parts.changing, scales[utterances]) * is_kept,
        summary=parts.summary + recipe.summary_noise * each_utterance(*parts.summary.shape[2:])[utterances],
        samples=parts.samples * (gains[utterances] * is_kept),
        mask=parts.mask,
    )
