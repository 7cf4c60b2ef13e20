"""IIR filters as small matrix products.

`scipy.signal` gives the same results, but importing it takes longer than speaking a sentence.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from emg2speech.arrays import Float64
from emg2speech.dsp.designs import Design
from emg2speech_engines.arithmetic import round_up

BLOCK = 32
# Products of this size stay on one BLAS thread. Others would go on spinning on the engines' cores.
SPAN = 256 * BLOCK
FORGOTTEN = 1e-17


class State(NamedTuple):
    level: Float64  # The first sample, which is taken to have always been there.
    delays: Float64


class Matrices(NamedTuple):
    """The rows of each are a block's samples, and then the delays that come into it."""

    output: Float64  # (rows, BLOCK)
    advance: Float64  # (BLOCK, rows, delays): the delays after each number of samples.
    dc_gain: float

    @property
    def gain(self) -> Float64:
        """From a block's samples to the delays that leave it."""
        return self.advance[-1, :BLOCK]

    @property
    def decay(self) -> Float64:
        """From the delays that come into a block to those that leave it."""
        return self.advance[-1, BLOCK:]


@lru_cache(maxsize=256)
def matrices_of(design: Design) -> Matrices:
    """A filter is linear, so one block of it is the matrix that it makes of the identity."""
    response = np.eye(BLOCK + 2 * len(design))
    advance = []
    for sample in response[:BLOCK]:
        pairs = response[BLOCK:].reshape(len(design), 2, len(response))
        for (b0, b1, b2, a1, a2), (z1, z2) in zip(design, pairs, strict=True):
            out = b0 * sample + z1
            z1[:] = b1 * sample - a1 * out + z2
            z2[:] = b2 * sample - a2 * out
            sample[:] = out
        advance.append(response[BLOCK:].T.copy())
    dc_gain = np.prod([(b0 + b1 + b2) / (1 + a1 + a2) for b0, b1, b2, a1, a2 in design])
    return Matrices(response[:BLOCK].T.copy(), np.array(advance), float(dc_gain))


def filter_in_place(design: Design, signal: Float64, state: State | None = None) -> State:
    """Filter (channels, samples), which must not be empty. Give the result back to carry on."""
    matrices = matrices_of(design)
    channels = len(signal)
    level, delays = state or State(signal[:, :1].copy(), np.zeros((channels, 1, 2 * len(design))))
    for start in range(0, signal.shape[1], SPAN):
        span = signal[:, start : start + SPAN]
        count = span.shape[1]
        flat = np.zeros((channels, round_up(count, BLOCK)))
        np.subtract(span, level, out=flat[:, :count])
        blocks = flat.reshape(channels, -1, BLOCK)
        incoming = np.concatenate([delays, blocks[:, :-1] @ matrices.gain], axis=1)
        carry(incoming, matrices.decay)
        out = blocks @ matrices.output[:BLOCK] + incoming @ matrices.output[BLOCK:]
        np.add(out.reshape(channels, -1)[:, :count], matrices.dc_gain * level, out=span)
        last_block = np.concatenate([blocks[:, -1:], incoming[:, -1:]], axis=2)
        delays = last_block @ matrices.advance[(count - 1) % BLOCK]
    return State(level, delays)


def carry(delays: Float64, decay: Float64) -> None:
    """A prefix sum by doubling carries each block's delays into all the later ones."""
    reach = 1
    while reach < delays.shape[1] and np.abs(decay).max() > FORGOTTEN:
        delays[:, reach:] += delays[:, :-reach] @ decay
        decay = decay @ decay
        reach *= 2
