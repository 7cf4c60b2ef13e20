"""Convolutions over two axes. The kernel's transforms run along the rows, so work along the columns is saved here.

An image is (batch, rows, columns, channels), and weights are (outputs, channels, rows, columns).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emg2speech_engines.arithmetic import round_up
from emg2speech_engines.fused.planning.products import Axis
from emg2speech_engines.fused.planning.recorder import Recorder
from emg2speech_engines.fused.planning.steps import Chain, Link
from emg2speech_engines.fused.planning.tensors import Tensor, Value

# With fewer, pairing costs more in passes over the image, or over its larger weights, than it saves.
_LEAST_PAIRED_CHANNELS = 128
_LEAST_PAIRED_COLUMNS = 8
# Winograd's F(2, 3): the share of each of the three taps in each of four products.
_PAIRED_TAPS = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)


def convolved(
    r: Recorder, image: Tensor, weights: Value, bias: NDArray[Any] | None, axes: Sequence[Axis], lengths: Sequence[int]
) -> Tensor:
    """`lengths` are the result's rows and columns."""
    outputs, channels, _, column_taps = weights.shape
    columns = axes[1]
    if column_taps > 1 and columns.dilation == 1:
        if 2 * channels <= r.processor.lanes:
            return _with_taps_as_channels(r, image, weights, bias, axes, lengths)
        is_large = min(channels, outputs) >= _LEAST_PAIRED_CHANNELS and lengths[1] >= _LEAST_PAIRED_COLUMNS
        if is_large and column_taps == 3 and columns.stride == 1:
            return _in_pairs(r, image, weights, bias, axes, lengths)
    return r.product(r.adjacent(image), r.derived(weights, "conv", lambda array: array), bias, axes, lengths)


def _with_taps_as_channels(
    r: Recorder, image: Tensor, weights: Value, bias: NDArray[Any] | None, axes: Sequence[Axis], lengths: Sequence[int]
) -> Tensor:
    """A few channels would leave most of each vector empty. Those of neighbouring columns lie side by side."""
    outputs, channels, row_taps, column_taps = weights.shape
    rows, columns = axes
    padded = _padded(r, image, columns.before, (lengths[1] - 1) * columns.stride + column_taps)
    windows = Tensor(
        padded.buffer,
        padded.offset,
        shape=[*padded.shape[:2], lengths[1], column_taps * channels],
        strides=[*padded.strides[:2], columns.stride * channels, 1],
    )
    taps = r.derived(weights, "windows", lambda array: array.transpose(0, 3, 1, 2).reshape(outputs, -1, row_taps, 1))
    return r.product(windows, taps, bias, [rows, Axis()], lengths)


def _in_pairs(
    r: Recorder, image: Tensor, weights: Value, bias: NDArray[Any] | None, axes: Sequence[Axis], lengths: Sequence[int]
) -> Tensor:
    """Two neighbouring columns take four products, in place of six."""
    rows, columns = axes
    even_count = round_up(lengths[1], 2)
    padded = _padded(r, image, columns.before, even_count + 2)
    first, second, third, fourth = (padded.sliced(2, start, start + even_count, 2) for start in range(4))
    sums = [
        ("subtract", first, third),
        ("add", second, third),
        ("subtract", third, second),
        ("subtract", fourth, second),
    ]
    taps = r.derived(weights, "pairs", lambda array: np.einsum("pt,ocrt->pocr", _PAIRED_TAPS, array)[..., None])
    biases = [None, bias, None, None]  # The second product goes into both columns.
    left, shared, opposed, right = (
        r.product(r.apply(*terms), own_taps, own_bias, [rows, Axis()], [lengths[0], even_count // 2])
        for terms, own_taps, own_bias in zip(sums, taps, biases, strict=True)
    )
    out = Tensor.new([image.shape[0], *lengths, weights.shape[0]])
    for start, function, own in ((0, "add", left), (1, "subtract", right)):
        place = out.sliced(2, start, None, 2)
        source, other, last = (each.sliced(2, 0, place.shape[2]) for each in (shared, opposed, own))
        r.steps.append(Chain(place, source, [Link(function, other), Link("add", last)]))
    return out


def _padded(r: Recorder, image: Tensor, before: int, least_columns: int) -> Tensor:
    """With zeros at both sides, and no gap in memory."""
    batch, rows, columns, channels = image.shape
    stop = before + columns
    out = Tensor.new([batch, rows, max(stop, least_columns), channels])
    r.copy(image, out.sliced(2, before, stop))
    for edge in (range(before), range(stop, least_columns)):
        if edge:
            r.copy(np.zeros((), np.float32), out.sliced(2, edge.start, edge.stop))
    return out
