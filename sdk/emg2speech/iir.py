"""IIR filters as small matrix products.

`scipy.signal` gives the same results, but importing it takes longer than speaking a sentence.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from emg2speech.arrays import Float64
from emg2speech.parallel import for_each

_BLOCK = 32
# Products of this size stay on one BLAS thread. Others would go on spinning on the engines' cores.
_SPAN = 256 * _BLOCK
_CACHED_SAMPLES = 200_000  # Channels are filtered a few at a time, so that they stay in the processor's cache.
_FORGOTTEN = 1e-17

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
        _carry(before, advance[-1, _BLOCK:])
        out = blocks @ output[:_BLOCK] + before @ output[_BLOCK:]
        np.add(out.reshape(channels, -1)[:, :count], dc_gain * level, out=span)
        delays = np.concatenate([blocks[:, -1:], before[:, -1:]], axis=2) @ advance[(count - 1) % _BLOCK]
    return State(level, delays)


def _carry(delays: Float64, decay: Float64) -> None:
    """A prefix sum by doubling carries each block's delays into all the later ones."""
    reach = 1
    while reach < delays.shape[1] and np.abs(decay).max() > _FORGOTTEN:
        delays[:, reach:] += delays[:, :-reach] @ decay
        decay, reach = decay @ decay, 2 * reach


def filter_zero_phase(signal: Float64, designs: Sequence[Design]) -> Float64:
    """Each filter in turn, forward then backward, as `scipy.signal.filtfilt` does by default. The result is new."""
    out, step = np.empty(signal.shape), -(-len(signal) // -(-signal.size // _CACHED_SAMPLES))

    def run(first: int) -> None:
        channels = signal[first : first + step]
        for design in designs:
            channels = _both_ways(design, channels)
        out[first : first + step] = channels

    for_each(run, range(0, len(signal), step))
    return out


def _both_ways(design: Design, signal: Float64) -> Float64:
    """The two passes as one product of each block and the delays that reach it from either side."""
    (output, advance, dc_gain), (channels, count), size = _matrices(design), signal.shape, 2 * len(design)
    pad = min(3 * (1 + sum(1 + bool(section[4]) for section in design)), count - 1)
    spans = -(-(count + 2 * pad) // _SPAN)
    # The blocks end where the backward pass starts. Zeros in front change nothing, once the first level is taken off.
    flat = np.zeros((channels, count + 2 * pad + -(count + 2 * pad) % (spans * _BLOCK)))
    start, level = flat.shape[1] - pad - count, 2 * signal[:, :1] - signal[:, pad, None]
    np.subtract(signal, level, out=flat[:, start : start + count])
    for view in (flat[:, start - pad :], flat[:, ::-1]):
        view[:, :pad] = 2 * view[:, pad, None] - view[:, 2 * pad : pad : -1]

    # Rows are a block's samples, its forward delays, and its backward ones.
    gain, decay, blocks = advance[-1, :_BLOCK], advance[-1, _BLOCK:], flat.reshape(channels, spans, -1, _BLOCK)
    to_backward, to_output = output @ gain[::-1], output @ output[:_BLOCK][::-1, ::-1]
    forward, backward = np.zeros((2, channels, flat.shape[1] // _BLOCK, size))
    forward[:, 1:] = (blocks @ gain).reshape(forward.shape)[:, :-1]
    _carry(forward, decay)
    last = flat[:, -_BLOCK:] @ output[:_BLOCK, -1] + forward[:, -1] @ output[_BLOCK:, -1]
    backward[:, 0] = np.outer(last, np.linalg.solve(np.eye(size) - decay.T, gain.sum(axis=0)))  # At rest there.
    by_span = (channels, spans, -1, size)
    given = blocks @ to_backward[:_BLOCK] + forward.reshape(by_span) @ to_backward[_BLOCK:]
    backward[:, 1:] = given.reshape(backward.shape)[:, :0:-1]
    _carry(backward, decay)
    delays = np.concatenate([forward, backward[:, ::-1]], axis=2).reshape(channels, spans, -1, 2 * size)
    out = blocks @ to_output[:_BLOCK]
    out += np.matmul(delays, np.concatenate([to_output[_BLOCK:], output[_BLOCK:, ::-1]]), out=blocks)
    result: Float64 = out.reshape(channels, -1)[:, start : start + count]
    return result + dc_gain**2 * level if abs(dc_gain) > _FORGOTTEN else result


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
