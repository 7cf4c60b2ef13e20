"""Convolutions over two axes.

An image is (batch, rows, columns, channels), and weights are (outputs, channels, rows, columns). Winograd's transforms
run along the rows only. Along the columns too, their larger weights and further passes cost two cores what they save.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emg2speech_engines.fused.planning.products import Axis
from emg2speech_engines.fused.planning.recorder import Recorder
from emg2speech_engines.fused.planning.tensors import Tensor, Value


def convolved(
    r: Recorder, image: Tensor, weights: Value, bias: NDArray[Any] | None, axes: Sequence[Axis], lengths: Sequence[int]
) -> Tensor:
    """`lengths` are the result's rows and columns."""
    outputs, channels, row_taps, column_taps = weights.shape
    rows, columns = axes
    if column_taps == 1 or columns.dilation > 1 or 2 * channels > r.processor.lanes:
        return r.product(r.adjacent(image), r.derived(weights, "conv", lambda array: array), bias, axes, lengths)
    # So few channels would leave most of each vector empty. Those of the neighbouring columns fill it.
    windows = _windows(r, image, columns, taps=column_taps, count=lengths[1])
    taps = r.derived(weights, "windows", lambda array: array.transpose(0, 3, 1, 2).reshape(outputs, -1, row_taps, 1))
    return r.product(windows, taps, bias, [rows, Axis()], lengths)


def _windows(r: Recorder, image: Tensor, axis: Axis, *, taps: int, count: int) -> Tensor:
    """(batch, rows, count, taps x channels), as overlapping views of one padded copy.

    `views.pad` would leave the image lying as it does, and putting its channels last would take a second copy.
    """
    batch, rows, columns, channels = image.shape
    stop = axis.before + columns
    width = max(stop, (count - 1) * axis.stride + taps)
    padded = Tensor.new([batch, rows, width, channels])
    r.copy(image, padded.sliced(2, axis.before, stop))
    for edge in (range(axis.before), range(stop, width)):
        if edge:
            r.copy(np.zeros((), np.float32), padded.sliced(2, edge.start, edge.stop))
    strides = [*padded.strides[:2], axis.stride * channels, 1]
    return Tensor(padded.buffer, 0, [batch, rows, count, taps * channels], strides)
