"""IIR filters as small matrix products.

`scipy.signal` gives the same results, but importing it takes longer than speaking a sentence.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from emg2speech.arrays import Float64

_BLOCK = 32
# Products of this size stay on one BLAS thread. Others would go on spinning on the engines' cores.
_SPAN = 256 * _BLOCK


class Filter:
    """A cascade of sections, each (b0, b1, b2, a1, a2) with a0 = 1."""

    def __init__(self, sections: Sequence[Sequence[float]], order: int) -> None:
        self.padding = 3 * (order + 1)
        self._dc_gain = float(np.prod([(b0 + b1 + b2) / (1 + a1 + a2) for b0, b1, b2, a1, a2 in sections]))
        # The filter is linear, so one block of it is the matrix that it makes of the identity:
        # (samples in, state before) to (samples out, state after).
        response = np.eye(_BLOCK + 2 * len(sections))
        for sample in response[:_BLOCK]:
            for (b0, b1, b2, a1, a2), (z1, z2) in zip(
                sections, response[_BLOCK:].reshape(len(sections), 2, -1), strict=True
            ):
                out = b0 * sample + z1
                z1[:] = b1 * sample - a1 * out + z2
                z2[:] = b2 * sample - a2 * out
                sample[:] = out
        (self._direct, self._drive), (self._ring, self._decay) = (
            [part.copy() for part in np.hsplit(rows, [_BLOCK])] for rows in np.vsplit(response.T, [_BLOCK])
        )

    def run(self, signal: Float64) -> None:
        """Filter (channels, samples) in place, as if the first sample had always been there."""
        channels, level = len(signal), signal[:, :1].copy()
        state = np.zeros((channels, 1, len(self._decay)))
        for start in range(0, signal.shape[1], _SPAN):
            span = signal[:, start : start + _SPAN]
            count = span.shape[1]
            flat = np.zeros((channels, count + -count % _BLOCK))
            np.subtract(span, level, out=flat[:, :count])
            blocks = flat.reshape(channels, -1, _BLOCK)
            states = np.concatenate([state, blocks @ self._drive], axis=1)
            # A prefix sum by doubling carries each block's state into all the later ones.
            decay, reach = self._decay, 1
            while reach < states.shape[1]:
                states[:, reach:] += states[:, :-reach] @ decay
                decay, reach = decay @ decay, 2 * reach
            out = blocks @ self._direct + states[:, :-1] @ self._ring
            np.add(out.reshape(channels, -1)[:, :count], self._dc_gain * level, out=span)
            state = states[:, -1:]


def filter_zero_phase(signal: Float64, filters: Sequence[Filter]) -> Float64:
    """Each filter in turn, forward then backward, as `scipy.signal.filtfilt` does by default."""
    count = signal.shape[1]
    margin = max((item.padding for item in filters), default=0)
    work = np.pad(signal, ((0, 0), (margin, margin)))
    for item in filters:
        pad = min(item.padding, count - 1)
        padded = work[:, margin - pad : margin + count + pad]
        for view in (padded, padded[:, ::-1]):
            view[:, :pad] = 2 * view[:, pad, None] - view[:, 2 * pad : pad : -1]
        item.run(padded)
        item.run(padded[:, ::-1])
    return work[:, margin : margin + count]


@lru_cache(maxsize=256)
def notch(centre_hz: float, quality: float, rate_hz: float) -> Filter:
    angle = 2 * np.pi * centre_hz / rate_hz
    gain = 1 / (1 + np.tan(angle / quality / 2))
    middle = -2 * gain * np.cos(angle)
    return Filter([(gain, middle, gain, middle, 2 * gain - 1)], order=2)


@lru_cache(maxsize=256)
def butterworth_high_pass(cutoff_hz: float, order: int, rate_hz: float) -> Filter:
    k = np.tan(np.pi * cutoff_hz / rate_hz)
    sections = [np.array([1, -1, 0, k - 1, 0]) / (1 + k)] * (order % 2)
    for pair in range(order // 2):
        damping = 2 * k * np.sin(np.pi * (2 * pair + 1) / (2 * order))
        sections.append(np.array([1, -2, 1, 2 * (k * k - 1), 1 - damping + k * k]) / (1 + damping + k * k))
    return Filter([section.tolist() for section in sections], order)
