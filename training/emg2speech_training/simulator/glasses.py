"""Articulator movement to what the two microphones of a pair of sonar glasses hear."""

import numpy as np
import soxr

from emg2speech import Audio
from emg2speech.arrays import Float64
from emg2speech.dsp import chirp
from emg2speech.preprocessing import EchoDifferences
from emg2speech_training.simulator.articulators import NAMES

RATE_HZ = 100_000
_SONAR = EchoDifferences()
CHIRPS_HZ = RATE_HZ / _SONAR.period
_METRES_A_SAMPLE = 343 / RATE_HZ
_TRAVEL_METRES = 0.003  # How much a path lengthens when its articulator moves fully.
_SLIP_METRES = 0.0003  # The glasses never sit quite the same.
_NOISE = 1e-3

# One patch of skin for each articulator: (microphones, speakers, patches). Crossing the face is further and fainter.
# All lie within the 19 cm past the direct path that a model reads.
_face = np.random.default_rng(0)
_ACROSS = 1 - np.eye(2)[:, :, None]
_PATCH_METRES = np.linspace(0.15, 0.02, len(NAMES)) + 0.025 * _ACROSS + _face.uniform(-0.01, 0.01, (2, 2, len(NAMES)))
_PATCH_GAINS = 0.08 * (1 - 0.3 * _ACROSS) * _face.uniform(0.3, 1, _PATCH_METRES.shape)


def hear(metres: Float64, gains: Float64) -> Float64:
    """(samples, microphones), from each path's length beyond the direct one as (chirps, microphones, speakers, paths).

    Nothing moves far in one chirp, so each is its speaker's spectrum with every path's delay applied.
    """
    period = _SONAR.period
    spectra = np.zeros((*metres.shape[:2], period // 2 + 1), np.complex64)
    for speaker, band in enumerate(_SONAR.bands_hz):
        lines = np.arange(round(band[0] / CHIRPS_HZ) - 2, round(band[1] / CHIRPS_HZ) + 3)
        turns = (metres[:, :, speaker, None] / _METRES_A_SAMPLE / period).astype(np.float32)
        angles = (-2 * np.pi * lines[:, None]).astype(np.float32) * turns
        loudness = gains[:, speaker, :, None]
        response = (np.cos(angles) @ loudness + 1j * (np.sin(angles) @ loudness))[..., 0]
        spectra[..., lines] += response * np.fft.rfft(chirp(band, period, RATE_HZ))[lines]
    return np.fft.irfft(spectra).swapaxes(1, 2).reshape(-1, metres.shape[1]).astype(np.float64)


def record(positions: Float64, speech: Audio | None, rng: np.random.Generator) -> Float64:
    """(samples, 2) within full scale, from positions at `CHIRPS_HZ`. The recording starts in mid-chirp."""
    patches = _PATCH_METRES + rng.normal(0, _SLIP_METRES, (2, 2, 1)) + _TRAVEL_METRES * positions[:, None, None]
    direct = [(0, 0), (0, 0), (1, 0)]
    sound = hear(
        np.pad(patches, [(0, 0), *direct]),
        np.concatenate([1 - 0.8 * _ACROSS, _PATCH_GAINS], axis=2),
    )[rng.integers(_SONAR.period) :]
    if speech:
        audible = soxr.resample(speech.samples, speech.sample_rate, RATE_HZ)[: len(sound)]
        sound[: len(audible)] += audible[:, None]
    return 0.25 * (sound + _NOISE * rng.standard_normal(sound.shape, np.float32))
