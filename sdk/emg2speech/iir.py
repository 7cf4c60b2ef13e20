"""IIR filters as small matrix products.

`scipy.signal` gives the same results, but importing it takes longer than speaking a sentence.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from emg2speech.arrays import Float64

_BLOCK = 32
# Products of this size stay on one BLAS thread. Others would go on spinning on the engines' cores.
_SPAN = 256 * _BLOCK

Section = tuple[float, float, float, float, float]  # b0, b1, b2, a1, a2, with a0 = 1.
Design = tuple[Section, ...]


class State(NamedTuple):
    level: Float64  # The first sample, which is taken to have always been there.
    delays: Float64


class _Matrices(NamedTuple):
    output: Float64  # (_BLOCK + delays, _BLOCK)
    delays: Float64  # The same inputs to the delays after each number of samples.
    dc_gain: float


@lru_cache(maxsize=256)
def _matrices(design: Design) -> _Matrices:
    """A filter is linear, so one block of it is the matrix that it makes of the identity."""
    response, delays = np.eye(_BLOCK + 2 * len(design)), []
    for sample in response[:_BLOCK]:
        pairs = response[_BLOCK:].reshape(len(design), 2, len(response))
        for (b0, b1, b2, a1, a2), (z1, z2) in zip(design, pairs, strict=True):
            out = b0 * sample + z1
            z1[:] = b1 * sample - a1 * out + z2
            z2[:] = b2 * sample - a2 * out
            sample[:] = out
        delays.append(response[_BLOCK:].T.copy())
    dc_gain = np.prod([(b0 + b1 + b2) / (1 + a1 + a2) for b0, b1, b2, a1, a2 in design])
    return _Matrices(response[:_BLOCK].T.copy(), np.array(delays), float(dc_gain))


def filter_in_place(design: Design, signal: Float64, state: State | None = None) -> State:
    """Filter (channels, samples), which must not be empty. Give the result back to carry on."""
    output, advance, dc_gain = _matrices(design)
    channels = len(signal)
    level, delays = state or State(signal[:, :1].copy(), np.zeros((channels, 1, 2 * len(design))))
    for start in range(0, signal.shape[1], _SPAN):
        span = signal[:, start : start + _SPAN]
        count = span.shape[1]
        flat = np.zeros((channels, count + -count % _BLOCK))
        np.subtract(span, level, out=flat[:, :count])
        blocks = flat.reshape(channels, -1, _BLOCK)
        before = np.concatenate([delays, blocks[:, :-1] @ advance[-1, :_BLOCK]], axis=1)
        # A prefix sum by doubling carries each block's delays into all the later ones.
        decay, reach = advance[-1, _BLOCK:], 1
        while reach < before.shape[1]:
            before[:, reach:] += before[:, :-reach] @ decay
            decay, reach = decay @ decay, 2 * reach
        out = blocks @ output[:_BLOCK] + before @ output[_BLOCK:]
        np.add(out.reshape(channels, -1)[:, :count], dc_gain * level, out=span)
        delays = np.concatenate([blocks[:, -1:], before[:, -1:]], axis=2) @ advance[(count - 1) % _BLOCK]
    return State(level, delays)


def filter_zero_phase(signal: Float64, designs: Sequence[Design]) -> Float64:
    """Each filter in turn, forward then backward, as `scipy.signal.filtfilt` does by default."""
    count = signal.shape[1]
    paddings = [3 * (1 + sum(1 + bool(section[4]) for section in design)) for design in designs]
    margin = max(paddings, default=0)
    work = np.zeros((len(signal), count + 2 * margin))
    work[:, margin : margin + count] = signal
    for design, padding in zip(designs, paddings, strict=True):
        pad = min(padding, count - 1)
        padded = work[:, margin - pad : margin + count + pad]
        for view in (padded, padded[:, ::-1]):
            view[:, :pad] = 2 * view[:, pad, None] - view[:, 2 * pad : pad : -1]
        filter_in_place(design, padded)
        filter_in_place(design, padded[:, ::-1])
    return work[:, margin : margin + count]


def notch(centre_hz: float, quality: float, rate_hz: float) -> Design:
    angle = 2 * np.pi * centre_hz / rate_hz
    gain = 1 / (1 + np.tan(angle / quality / 2))
    middle = -2 * gain * np.cos(angle)
    return ((gain, middle, gain, middle, 2 * gain - 1),)


def butterworth(kind: Literal["low", "high"], cutoff_hz: float, order: int, rate_hz: float) -> Design:
    k = np.tan(np.pi * cutoff_hz / rate_hz)
    gain, sign = (k, 1) if kind == "low" else (1, -1)
    sections = [np.array([gain, sign * gain, 0, k - 1, 0]) / (1 + k)] * (order % 2)
    for pair in range(order // 2):
        damping = 2 * k * np.sin(np.pi * (2 * pair + 1) / (2 * order))
        feedback = [2 * (k * k - 1), 1 - damping + k * k]
        sections.append(np.array([gain**2, 2 * sign * gain**2, gain**2, *feedback]) / (1 + damping + k * k))
    return tuple(tuple(section) for section in sections)


def band_pass(low_hz: float, high_hz: float, order: int, rate_hz: float) -> Design:
    """Butterworth's: each pole of the low-pass prototype becomes two, and each pair of them a section."""
    low, high = np.tan(np.pi * np.array([low_hz, high_hz]) / rate_hz)
    width, centre_squared, denominators = high - low, low * high, []
    for pair in range(order // 2):
        prototype = np.exp(1j * np.pi * (0.5 + (2 * pair + 1) / (2 * order)))
        denominators += [(-2 * pole.real, abs(pole) ** 2) for pole in np.roots([1, -prototype * width, centre_squared])]
    denominators += [(width, centre_squared)] * (order % 2)
    # Each is width s / (s^2 + b s + c), through the bilinear transform.
    return tuple(tuple(np.array([width, 0, -width, 2 * (c - 1), 1 - b + c]) / (1 + b + c)) for b, c in denominators)
