"""Random changes that make a few minutes of EMG stand for other days, speeds and electrodes."""

import numpy as np

from emg2speech.arrays import Float32, Indices
from emg2speech.preprocessing import Envelopes
from emg2speech_training.recipes import WordRecipe

_POWERS = slice(Envelopes.BANDS)
_SLOW = slice(Envelopes.BANDS, Envelopes.BANDS + Envelopes.SLOW)
_MASK_FRAMES = 5
_LEAST_REST_FRAMES = 10
_REST_FRAMES = 50


def augmented(
    features: Float32, targets: Indices, recipe: WordRecipe, rng: np.random.Generator
) -> tuple[Float32, Indices]:
    step = np.exp(rng.uniform(-recipe.stretch, recipe.stretch))
    kept = np.arange(rng.random() / 2, len(features), step).astype(int)
    out = features[kept]
    frames, channels, _ = out.shape
    # More rest around the words raises every level alike, since levels are relative to the recording's mean.
    out[:, :, _POWERS] += recipe.gain_jitter * (rng.normal(size=(channels, 1)) + rng.normal(0.5))
    out[:, :, _SLOW] *= rng.lognormal(0, recipe.gain_jitter * 2 / 3, (channels, 1))
    out += recipe.noise * rng.standard_normal(out.shape, np.float32)
    spans = frames // _MASK_FRAMES + 2
    is_blank = rng.random((spans, channels)) < recipe.mask_share
    is_blank |= rng.random((spans, 1)) < recipe.mask_share / 2
    is_blank |= rng.random(channels) < recipe.mask_share / 3
    out[is_blank.repeat(_MASK_FRAMES, axis=0)[rng.integers(_MASK_FRAMES) :][:frames]] = 0
    return out, targets[kept]


def rest_alone(rest: Float32) -> Float32 | None:
    """What a row's silent frames would be as a recording of their own, which would bring their noise up to full level.

    Without such rows, a model finds words in a face at rest.
    """
    if len(rest) < _LEAST_REST_FRAMES:
        return None
    out = np.resize(np.concatenate([rest, rest[::-1]]), (_REST_FRAMES, *rest.shape[1:]))
    return Envelopes.relative(Envelopes.absolute(out))
