"""What each muscle does, in terms that change little from day to day."""

from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np

from emg2speech.arrays import Float32, Floats
from emg2speech.parallel import ONE_CORE, Cores
from emg2speech.preprocessing.framing import _Seconds, _Windows

_EDGES_HZ = (10, 30, 60, 100, 160, 230, 300)
_STEP_HZ = 10  # Between the frequencies that are read.
_SHARED_ABOVE_HZ = 40  # Below it, electrodes share the skin's movement and not a muscle.
_MOST_NEIGHBOURS = 7
_QUIETEST = 1e-3  # Of a band's mean power.
TINY = 1e-12


class Columns(NamedTuple):
    """How many of each kind an electrode has in a frame, in this order."""

    powers: int  # Logarithms, relative to the recording's mean.
    slow: int  # The skin's movement.
    shared: int  # Correlations with the next electrodes.
    summary: int = 0  # Of the whole recording, so the same in each frame.
    samples: int = 0


class Envelopes(_Windows, frozen=True, kw_only=True, tag="envelopes"):
    """For each electrode: six bands' log powers, the slow signal twice, and its correlations with the next electrodes.

    Each is relative to the whole recording, so that neither an electrode's contact nor its gain matters.
    """

    window_seconds: _Seconds = 0.05
    BANDS: ClassVar[int] = len(_EDGES_HZ) - 1
    SLOW: ClassVar[int] = 2

    def columns(self, channels: int) -> Columns:
        return Columns(self.BANDS, self.SLOW, _neighbours(channels))

    def frame_shape(self, channels: int) -> tuple[int, ...]:
        return channels, sum(self.columns(channels))

    def delay_seconds(self, rate_hz: float) -> None:  # type: ignore[override]
        return None

    def __call__(self, signal: Floats, rate_hz: float, cores: Cores = ONE_CORE) -> Float32:
        out = super().__call__(signal, rate_hz, cores)
        if len(out):
            powers, slow, shared = np.split(out, [self.BANDS, self.BANDS + self.SLOW], axis=2)
            powers[:] = relative_level(powers)
            slow[:] = np.arcsinh(2 * slow / (slow.std(axis=0) + TINY))
            shared[:] = 2 * (shared - shared.mean(axis=0))
        return out

    def of(self, windows: Float32, rate_hz: float) -> Floats:
        powers, correlations = bands_and_correlations(windows, rate_hz, highest_hz=rate_hz / 2)
        hop = self.sizes(rate_hz)[1]
        middle = windows[:, :, (windows.shape[2] - hop) // 2 :][:, :, :hop]
        slow = [half.mean(axis=2) for half in np.array_split(middle, self.SLOW, axis=2)]
        return np.dstack([powers, *slow, correlations])


def relative_level(powers: Float32) -> Float32:
    """About 0 ± 1."""
    levels: Float32 = np.log(powers / (powers.mean(axis=0) + TINY) + _QUIETEST) + 1
    return levels


def bands_and_correlations(windows: Float32, rate_hz: float, *, highest_hz: float) -> tuple[Float32, Float32]:
    """Of (frames, channels, samples). A rig that is too slow for the bands has them squeezed into what it records."""
    _, channels, size = windows.shape
    squeeze = min(1.0, highest_hz / _EDGES_HZ[-1])
    hz = np.arange(_EDGES_HZ[0], _EDGES_HZ[-1], _STEP_HZ) + _STEP_HZ / 4
    taper = np.hanning(size + 2)[1:-1, None]
    waves = taper * np.exp(2j * np.pi * squeeze / rate_hz * np.outer(np.arange(size), hz))
    waves -= taper * waves.sum(axis=0) / taper.sum()  # The window's mean leaks into no band.
    parts = windows @ waves.astype(np.complex64).view(np.float32)
    edges = 2 * np.searchsorted(hz, _EDGES_HZ)
    powers = np.dstack([np.square(parts[:, :, start:stop]).mean(axis=2) for start, stop in pairwise(edges)])
    fast = parts[:, :, 2 * np.searchsorted(hz, _SHARED_ABOVE_HZ) :]
    fast = fast / (np.linalg.norm(fast, axis=2, keepdims=True) + TINY)
    correlations = np.empty((len(windows), channels, _neighbours(channels)), np.float32)
    for step in range(correlations.shape[2]):
        correlations[:, :, step] = np.einsum("fcp,fcp->fc", fast, np.roll(fast, -1 - step, axis=1))
    return powers, correlations


def _neighbours(channels: int) -> int:
    return min(channels // 2, _MOST_NEIGHBOURS)
