"""Random changes to an example that stretch a small corpus."""

from dataclasses import replace

import numpy as np

from emg2speech.arrays import Float32
from emg2speech_training.mel.features import Example
from emg2speech_training.recipes import Recipe

_MASK_FRAMES = 6


def augment(example: Example, recipe: Recipe, rng: np.random.Generator) -> Example:
    if recipe.stretch:
        example = _stretched(example, float(np.exp(rng.uniform(-recipe.stretch, recipe.stretch))))
    frames, _, channels = example.emg.shape
    shift = int(rng.integers(recipe.max_shift + 1))
    emg = np.pad(example.emg.reshape(-1, channels)[shift:], ((0, shift), (0, 0))).reshape(example.emg.shape)
    emg *= rng.lognormal(0, recipe.gain_jitter, (1, channels)).astype(np.float32)
    # Each channel goes blank by itself, in short spans.
    blank = rng.random((frames // _MASK_FRAMES + 1, 1, channels)) < recipe.mask_share
    emg *= ~np.repeat(blank, _MASK_FRAMES, axis=0)[:frames]
    return replace(example, emg=emg)


def _stretched(example: Example, factor: float) -> Example:
    """Slower or faster speech. The EMG is resampled to its nearest sample, since blending would dull its noise."""
    emg_frames, frames = (max(1, round(len(array) * factor)) for array in (example.emg, example.mel))
    _, per_frame, channels = example.emg.shape
    samples = example.emg.reshape(-1, channels)
    emg = samples[_positions(len(samples), emg_frames * per_frame).round().astype(int)]
    positions = _positions(len(example.mel), frames)
    below = np.floor(positions).astype(int)
    above = np.ceil(positions).astype(int)
    mel = example.mel[below] + (positions - below)[:, None].astype(np.float32) * (
        example.mel[above] - example.mel[below]
    )
    phones = example.phones[positions.round().astype(int)]
    return replace(example, emg=emg.reshape(-1, per_frame, channels), mel=mel, phones=phones)


def _positions(before: int, after: int) -> Float32:
    return np.clip((np.arange(after) + 0.5) * before / after - 0.5, 0, before - 1).astype(np.float32)
