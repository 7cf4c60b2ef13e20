"""IIR filters run forward and then backward, as small matrix products, or on a kernel where one is at hand."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from emg2speech.arrays import Float64
from emg2speech.dsp.designs import Design
from emg2speech.dsp.iir import BLOCK, FORGOTTEN, SPAN, carry, matrices_of
from emg2speech.parallel import ONE_CORE, Cores
from emg2speech_engines.arithmetic import ceil_div, round_up

_CACHED_SAMPLES = 200_000  # Channels are filtered a few at a time, so that they stay in the processor's cache.
_KERNEL_CHANNELS = 8


class _BackwardMatrices(NamedTuple):
    """For a forward pass and then a backward one."""

    to_backward: Float64  # From a block's samples and forward delays to the backward delays that leave it.
    from_samples: Float64  # To the output.
    from_delays: Float64  # From the forward and the backward delays to the output.
    at_rest: Float64  # The delays under a constant input of 1.


@lru_cache(maxsize=256)
def _backward_matrices(design: Design) -> _BackwardMatrices:
    one_way = matrices_of(design)
    output = one_way.output
    both_ways = output @ output[:BLOCK][::-1, ::-1]
    return _BackwardMatrices(
        to_backward=output @ one_way.gain[::-1],
        from_samples=both_ways[:BLOCK],
        from_delays=np.concatenate([both_ways[BLOCK:], output[BLOCK:, ::-1]]),
        at_rest=np.linalg.solve(np.eye(2 * len(design)) - one_way.decay.T, one_way.gain.sum(axis=0)),
    )


def filter_zero_phase(signal: Float64, designs: Sequence[Design], cores: Cores = ONE_CORE) -> Float64:
    """Each filter in turn, forward then backward, as `scipy.signal.filtfilt` does by default. The result is new."""
    if cores.filter_both_ways and designs and signal.shape[1] > 1:
        return _on_kernel(signal, designs, cores, cores.filter_both_ways)
    pieces = ceil_div(signal.size, _CACHED_SAMPLES)
    step = ceil_div(len(signal), pieces)
    out = np.empty(signal.shape)

    def run(first: int) -> None:
        channels = signal[first : first + step]
        for design in designs:
            channels = _both_ways(design, channels)
        out[first : first + step] = channels

    cores.for_each(run, range(0, len(signal), step))
    return out


def _on_kernel(
    signal: Float64, designs: Sequence[Design], cores: Cores, both_ways: Callable[[Design, Float64], None]
) -> Float64:
    channels, count = signal.shape
    margin = max(_pad(design, count) for design in designs)
    out = np.empty((channels, count + 2 * margin))
    own = slice(margin, margin + count)
    step = _KERNEL_CHANNELS if signal.size > _CACHED_SAMPLES else channels

    def run(first: int) -> None:
        group = out[first : first + step]
        group[:, own] = signal[first : first + step]
        for design in designs:
            pad = _pad(design, count)
            extended = group[:, margin - pad : margin + count + pad]
            _mirror(extended, pad)
            both_ways(design, extended)

    cores.for_each(run, range(0, channels, step))
    return out[:, own]


def _both_ways(design: Design, signal: Float64) -> Float64:
    """The two passes as one product of each block and the delays that reach it from either side."""
    one_way = matrices_of(design)
    two_ways = _backward_matrices(design)
    blocks, own, level = _extended(design, signal)
    channels, spans, *_ = blocks.shape
    by_span = (channels, spans, -1, 2 * len(design))

    forward = np.zeros((channels, spans * blocks.shape[2], 2 * len(design)))
    backward = np.zeros_like(forward)
    forward[:, 1:] = (blocks @ one_way.gain).reshape(forward.shape)[:, :-1]
    carry(forward, one_way.decay)

    # The backward pass starts at rest, on the forward pass's last output.
    last = blocks[:, -1, -1] @ one_way.output[:BLOCK, -1] + forward[:, -1] @ one_way.output[BLOCK:, -1]
    backward[:, 0] = np.outer(last, two_ways.at_rest)
    leaving = blocks @ two_ways.to_backward[:BLOCK] + forward.reshape(by_span) @ two_ways.to_backward[BLOCK:]
    backward[:, 1:] = leaving.reshape(backward.shape)[:, :0:-1]
    carry(backward, one_way.decay)

    delays = np.concatenate([forward, backward[:, ::-1]], axis=2).reshape(*blocks.shape[:3], -1)
    out = blocks @ two_ways.from_samples
    out += np.matmul(delays, two_ways.from_delays, out=blocks)
    result: Float64 = out.reshape(channels, -1)[:, own]
    if abs(one_way.dc_gain) > FORGOTTEN:
        return result + one_way.dc_gain**2 * level
    return result


def _extended(design: Design, signal: Float64) -> tuple[Float64, slice, Float64]:
    """The signal, mirrored at both ends as `filtfilt` does, and less its first level.

    Returns that as (channels, spans, blocks, BLOCK), the signal's own place in it, and the level.
    """
    channels, count = signal.shape
    pad = _pad(design, count)
    spans = ceil_div(count + 2 * pad, SPAN)
    # The blocks end where the backward pass starts. Zeros in front change nothing, once the first level is taken off.
    flat = np.zeros((channels, round_up(count + 2 * pad, spans * BLOCK)))
    start = flat.shape[1] - pad - count
    level = 2 * signal[:, :1] - signal[:, pad, None]
    np.subtract(signal, level, out=flat[:, start : start + count])
    _mirror(flat[:, start - pad :], pad)
    return flat.reshape(channels, spans, -1, BLOCK), slice(start, start + count), level


def _pad(design: Design, count: int) -> int:
    order = sum(2 if section[4] else 1 for section in design)
    return min(3 * (order + 1), count - 1)


def _mirror(extended: Float64, pad: int) -> None:
    """Fill so many samples at each end."""
    for view in (extended, extended[:, ::-1]):
        view[:, :pad] = 2 * view[:, pad, None] - view[:, 2 * pad : pad : -1]
