"""Signal processing that carries its state. Each `push` takes (samples, channels) and returns what is ready.

State is replaced, never changed in place, so a shallow copy of one of these is a snapshot of it.
"""

import numpy as np

from emg2speech.arrays import Float64
from emg2speech.dsp import iir
from emg2speech.dsp.designs import Design


class CausalFilter:
    def __init__(self, *designs: Design) -> None:
        self._design = sum(designs, ())
        self._state: iir.State | None = None

    def push(self, samples: Float64) -> Float64:
        signal = samples.T.copy()
        if len(samples) and self._design:
            self._state = iir.filter_in_place(self._design, signal, self._state)
        return signal.T


class Interpolator:
    """Linear interpolation at another rate, released `group` samples at a time."""

    def __init__(self, from_hz: float, to_hz: float, group: int = 1) -> None:
        self._step = from_hz / to_hz
        self._group = group
        self._held: Float64 | None = None
        self._dropped = 0
        self._made = 0

    def push(self, samples: Float64) -> Float64:
        known = samples if self._held is None else np.concatenate([self._held, samples])
        last = self._dropped + len(known) - 1
        made = max(0, int(last // self._step) + 1) // self._group * self._group
        out = interpolate(known, np.arange(self._made, made) * self._step - self._dropped)
        dropped = max(0, min(int(made * self._step), last))
        self._held = known[dropped - self._dropped :].copy()
        self._dropped = dropped
        self._made = made
        return out


def interpolate(samples: Float64, positions: Float64) -> Float64:
    """(samples, channels) at fractional positions."""
    out = np.empty((len(positions), samples.shape[1]))
    if len(positions):
        known = np.arange(len(samples), dtype=np.float64)
        for channel in range(samples.shape[1]):
            out[:, channel] = np.interp(positions, known, samples[:, channel])
    return out
