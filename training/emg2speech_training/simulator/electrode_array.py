"""Muscle activity to what a dense array of 31 electrodes records, in a wider band than the eight see."""

import numpy as np
from scipy import signal

from emg2speech.arrays import Float64
from emg2speech_training.simulator import muscles

RATE_HZ = 5000
CHANNELS = 31
_BUNDLES = 3  # Of fibres in each muscle. They fire independently, so more electrodes do learn more.
_BAND = signal.butter(2, (90, 700), "bandpass", fs=RATE_HZ, output="sos")


def record(positions: Float64, rng: np.random.Generator) -> Float64:
    """EMG in microvolts, as (samples, CHANNELS), from articulator positions at `muscles.RATE_HZ`."""
    effort = np.repeat(muscles.activity(positions).T, _BUNDLES, axis=0).repeat(RATE_HZ // muscles.RATE_HZ, axis=1)
    firing = signal.sosfilt(_BAND, rng.standard_normal(effort.shape))
    pickup = np.exp(-1.8 * np.abs(np.linspace(0, CHANNELS - 1, len(effort))[:, None] - np.arange(CHANNELS)))
    contact = rng.lognormal(0, 0.06, CHANNELS)
    emg: Float64 = (120 / firing.std() * effort * firing).T @ (pickup * contact)
    return emg + muscles.interference(emg.shape, RATE_HZ, rng)
