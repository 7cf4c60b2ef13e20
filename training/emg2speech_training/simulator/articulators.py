"""Phones to articulator movement. The targets follow the IPA chart; they are not measurements."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d

from emg2speech.arrays import Float32, Float64
from emg2speech_training.corpora.textgrids import SILENCE, Phone

STRESS = "ˈ"
_SLACKEST_HZ = 120

# Each articulator, with the seconds over which it blends neighbouring phones. Position 0 is rest.
SLUGGISHNESS_SECONDS = {
    "jaw": 0.016,  # lowered
    "lip_closure": 0.010,
    "lip_rounding": 0.016,  # negative: spread
    "tip_height": 0.008,
    "tip_front": 0.010,  # negative: curled back
    "body_height": 0.014,
    "body_front": 0.014,
    "velum": 0.012,  # lowered, which opens the nose
    "glottis": 0.008,  # closed for voicing; negative: held open
    "pitch": 0.012,  # the vocal folds' tension, in octaves above their slackest
}
NAMES = tuple(SLUGGISHNESS_SECONDS)

# Height, frontness and rounding.
_VOWELS = {
    "i": (0.9, 0.9, -0.7),
    "ɪ": (0.5, 0.6, -0.3),
    "ᵻ": (0.5, 0.3, -0.1),
    "e": (0.2, 0.8, -0.5),
    "ɛ": (-0.3, 0.7, -0.4),
    "æ": (-0.7, 0.7, -0.6),
    "a": (-0.9, 0.5, -0.4),
    "ɐ": (-0.5, 0.0, 0.0),
    "ə": (0.0, 0.0, 0.0),
    "ɚ": (0.0, -0.2, 0.2),
    "ɜ": (-0.2, -0.1, 0.35),
    "ʌ": (-0.4, -0.5, -0.2),
    "ɑ": (-0.9, -0.8, 0.0),
    "ɒ": (-0.8, -0.7, 0.5),
    "ɔ": (-0.2, -0.9, 0.8),
    "o": (0.2, -0.9, 0.8),
    "ʊ": (0.5, -0.5, 0.5),
    "u": (0.9, -0.6, 0.9),
}

# The voiceless, voiced and nasal consonant (or "-") made with each shape of the mouth.
_CONSONANTS = {
    "pbm": {"jaw": 0.1, "lip_closure": 1.0},
    "fv-": {"jaw": 0.15, "lip_closure": 0.6, "lip_rounding": -0.5},
    "θð-": {"jaw": 0.35, "tip_height": 0.4, "tip_front": 1.0},
    "tdn": {"jaw": 0.2, "tip_height": 1.0, "tip_front": 0.2},
    "sz-": {"tip_height": 0.6, "tip_front": 0.4, "lip_rounding": -0.5},
    "ʃʒ-": {"tip_height": 0.6, "tip_front": -0.5, "lip_rounding": 0.6, "body_height": 0.5},
    "kɡŋ": {"jaw": 0.25, "body_height": 1.3, "body_front": -0.6},
    "x--": {"jaw": 0.25, "body_height": 0.9, "body_front": -0.8},
    "ɬl-": {"jaw": 0.4, "tip_height": 0.8, "body_height": -0.5, "body_front": -0.5},
    "-ɹ-": {"jaw": 0.2, "tip_height": 0.4, "tip_front": -1.0, "lip_rounding": 0.4},
    "-r-": {"jaw": 0.2, "tip_height": 0.7, "tip_front": -0.7},
    "-w-": {"jaw": 0.1, "lip_closure": 0.4, "lip_rounding": 1.1, "body_height": 0.7, "body_front": -0.9},
    "-j-": {"jaw": 0.1, "body_height": 1.2, "body_front": 1.0},
    "hʔ-": {"jaw": 0.45},
}


def _targets() -> dict[str, Float64]:
    shapes: dict[str, dict[str, float]] = {SILENCE: {}}
    for vowel, (height, front, rounding) in _VOWELS.items():
        tongue = {"body_height": height, "body_front": front}
        shapes[vowel] = tongue | {"jaw": 0.55 - 0.35 * height, "lip_rounding": rounding, "glottis": 1.0}
    for letters, shape in _CONSONANTS.items():
        manners = ({"glottis": -0.8}, {"glottis": 0.6}, {"glottis": 0.8, "velum": 1.0})
        shapes |= {letter: shape | manner for letter, manner in zip(letters, manners, strict=True)}
    del shapes["-"]
    return {phone: np.array([shape.get(name, 0.0) for name in NAMES]) for phone, shape in shapes.items()}


TARGETS = _targets()
_STRESS_EFFORT = np.array([{"jaw": 1.25, "glottis": 1.35}.get(name, 1.0) for name in NAMES])


def move(phones: Sequence[Phone], pitch_hz: Float32, rate_hz: float, rng: np.random.Generator) -> Float64:
    """Positions as (samples, articulators). No two sayings of a phone hit quite the same target.

    `pitch_hz` is the intonation, evenly spread over the utterance, with 0 where there is no voice.
    """
    targets = np.array(
        [TARGETS[phone.label.lstrip(STRESS)] * (_STRESS_EFFORT if STRESS in phone.label else 1.0) for phone in phones]
    )
    targets *= rng.normal(1.0, 0.05, targets.shape)
    ends = np.rint([phone.end_seconds * rate_hz for phone in phones]).astype(int)
    steps = np.repeat(targets, np.diff(ends, prepend=0), axis=0)
    voiced = np.flatnonzero(pitch_hz)
    if len(voiced):
        octaves = np.log2(np.maximum(pitch_hz[voiced] / _SLACKEST_HZ, 1))
        tension = np.interp(np.linspace(-1, len(pitch_hz) - 1, len(steps)), voiced, octaves)
        speaking = np.repeat([phone.label != SILENCE for phone in phones], np.diff(ends, prepend=0))
        steps[:, NAMES.index("pitch")] = tension * speaking
    tracks = zip(steps.T, SLUGGISHNESS_SECONDS.values(), strict=True)
    return np.stack([gaussian_filter1d(track, seconds * rate_hz) for track, seconds in tracks], axis=1)
