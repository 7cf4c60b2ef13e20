"""Articulator movement to muscle activity, and muscle activity to what eight electrodes record."""

from typing import NamedTuple

import numpy as np
from scipy import signal

from emg2speech.arrays import Float64
from emg2speech_training.simulator.articulators import NAMES

RATE_HZ = 1000
MAINS_HZ = 60
CHANNELS = 8
_LEAD_SECONDS = 0.1  # Muscles fire before they move anything, and the movement comes before its sound.
_DAMPING_SECONDS = 0.008
_RESTING_TONE = 0.04


class _Muscle(NamedTuple):
    articulator: str
    direction: int
    electrode: float  # Where it lies along the row of electrodes. The last of them is on the larynx.
    centre_hz: float  # Tissue dulls the signal of a deep muscle.


_MUSCLES = {
    "digastric": _Muscle("jaw", 1, 0.0, 130),
    "mentalis": _Muscle("lip_closure", 1, 1.0, 220),
    "orbicularis oris": _Muscle("lip_rounding", 1, 2.0, 220),
    "risorius": _Muscle("lip_rounding", -1, 2.2, 90),
    "superior longitudinal": _Muscle("tip_height", 1, 3.0, 200),
    "transverse": _Muscle("tip_front", 1, 3.4, 80),
    "inferior longitudinal": _Muscle("tip_front", -1, 0.6, 70),
    "mylohyoid": _Muscle("body_height", 1, 4.0, 200),
    "hyoglossus": _Muscle("body_height", -1, 4.2, 80),
    "genioglossus": _Muscle("body_front", 1, 5.0, 200),
    "styloglossus": _Muscle("body_front", -1, 5.2, 80),
    "palatoglossus": _Muscle("velum", 1, 5.8, 200),
    "lateral cricoarytenoid": _Muscle("glottis", 1, 6.6, 260),
    "posterior cricoarytenoid": _Muscle("glottis", -1, 6.0, 70),
    "cricothyroid": _Muscle("pitch", 1, 7.2, 90),
}
_PULLS = np.array([[m.direction * (m.articulator == name) for m in _MUSCLES.values()] for name in NAMES])
# (muscles, electrodes): every electrode also hears its neighbours' muscles.
_PICKUP = np.exp(-1.8 * np.abs([m.electrode - np.arange(CHANNELS) for m in _MUSCLES.values()]))
# The whole larynx rises with pitch.
_SKIN_MICROVOLTS = np.array([400 if name == "pitch" else 90 for name in NAMES])
_BANDS = [
    signal.butter(2, (m.centre_hz / 1.6, m.centre_hz * 1.6), "bandpass", fs=RATE_HZ, output="sos")
    for m in _MUSCLES.values()
]


def activity(positions: Float64) -> Float64:
    """(samples, muscles): each pulls one way, against a spring and a damper."""
    force = positions + _DAMPING_SECONDS * RATE_HZ * np.gradient(positions, axis=0)
    lead = round(_LEAD_SECONDS * RATE_HZ)
    result: Float64 = np.maximum(np.pad(force[lead:], ((0, lead), (0, 0))) @ _PULLS, 0) + _RESTING_TONE
    return result


def record(positions: Float64, rng: np.random.Generator) -> Float64:
    """EMG in microvolts, as (samples, CHANNELS), from articulator positions at `RATE_HZ` and nothing else."""
    count = len(positions)
    firing = np.stack([signal.sosfilt(band, rng.standard_normal(count)) for band in _BANDS], axis=1)
    muscles = 120 * (activity(positions) * firing / firing.std(axis=0)) @ _PICKUP
    # Moving skin shifts the potential of the electrode on it.
    skin = _SKIN_MICROVOLTS * positions @ np.maximum(_PULLS, 0) @ _PICKUP
    contact = rng.lognormal(0, 0.06, CHANNELS)
    emg: Float64 = contact * (muscles + skin) + interference(muscles.shape, RATE_HZ, rng)
    return emg


def interference(shape: tuple[int, ...], rate_hz: float, rng: np.random.Generator) -> Float64:
    """Mains hum with two harmonics, electrode offset and drift, and the amplifier's noise."""
    seconds = np.arange(shape[0])[:, None] / rate_hz
    channels = shape[1]

    def wave(hz: float | Float64, microvolts: float) -> Float64:
        phase = rng.uniform(0, 2 * np.pi, channels)
        values: Float64 = (
            microvolts * rng.uniform(0.3, 1, channels) * np.sin((2 * np.pi * hz * seconds + phase).astype("f4"))
        )
        return values

    hum = wave(MAINS_HZ, 40) + wave(2 * MAINS_HZ, 6) + wave(3 * MAINS_HZ, 10)
    drift = rng.normal(0, 2000, channels) + wave(rng.uniform(0.05, 0.4, channels), 200)
    return hum + drift + rng.normal(0, 4, shape)
