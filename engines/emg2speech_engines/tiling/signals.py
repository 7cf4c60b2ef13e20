"""Signals stored as rows of channels in whatever order the last layer left them.

A tiled convolution leaves time shuffled. Nothing restores the order: the next layer's one Gather reads through
the shuffle, and also does its overlap, dilation and zero padding.
"""

from dataclasses import dataclass, replace

import numpy as np

from emg2speech_engines.nodes import Nodes, Operand
from emg2speech_engines.tiling.transforms import Transform


@dataclass(frozen=True)
class Span:
    """The stretch of time that a signal covers. `start` and `length` are known only at run time."""

    rate: int  # Samples for each frame of the graph's input.
    start: Operand
    length: Operand


@dataclass(frozen=True)
class Tiling:
    """Tiles of `outputs` samples, `dilation` apart, followed by one tile of zeros."""

    span: Span
    outputs: int
    dilation: int


@dataclass(frozen=True)
class Signal:
    values: str  # Any shape that flattens to (rows, channels).
    channels: int
    span: Span
    rows: str  # The row of each sample of the span.
    zero_row: str
    tiling: Tiling | None = None


@dataclass(frozen=True)
class Image:
    """A signal as the runtimes' own convolution takes it: (1, channels, 1, time), in order."""

    values: str
    channels: int
    span: Span


def from_rows(op: Nodes, values: str, channels: int, span: Span) -> Signal:
    """From any shape that flattens to (time, channels)."""
    padded = op("Pad", op.reshape(values, -1, channels), [0, 0, 1, 0])
    return Signal(padded, channels, span, op.count_to(span.length), op.vector(span.length))


def as_signal(op: Nodes, x: Signal | Image) -> Signal:
    if isinstance(x, Signal):
        return x
    return from_rows(op, op("Transpose", x.values, perm=[0, 2, 3, 1]), x.channels, x.span)


def as_image(op: Nodes, x: Signal | Image) -> Image:
    if isinstance(x, Image):
        return x
    rows = op.reshape(in_order(op, x, x.span), 1, 1, -1, x.channels)
    return Image(op("Transpose", rows, perm=[0, 3, 1, 2]), x.channels, x.span)


def in_order(op: Nodes, x: Signal, span: Span) -> str:
    """(time, channels)"""
    return op("Gather", op.reshape(x.values, -1, x.channels), _rows_of(op, x, span.start, span.length))


def retiled(op: Nodes, x: Signal, like: Signal) -> Signal:
    """`x` in the order of `like`, so that the two can be added."""
    if x.rows == like.rows:
        return x
    assert like.tiling is not None
    return replace(like, values=_gather(op, x, like.tiling, like.tiling.outputs, 0))


def convolve(
    op: Nodes,
    x: Signal,
    taps: str,
    bias: str,
    tiling: Tiling,
    transform: Transform,
    *,
    left: int,
    channels: int,
    zero: str | None,
) -> Signal:
    """`taps` is (channels, x.channels, kernel). The first tap reads `left` samples back.

    OpenVINO keeps a product in fp32 if its left side is a constant. Adding a `zero` that it cannot foresee stops that.
    """
    products, inputs = transform.forward.shape
    forward, back = (op("Add", matrix, zero) if zero else matrix for matrix in (transform.forward, transform.back))
    # The runtime folds this product on loading, so the file holds only the original weights.
    weights = op("Einsum", transform.kernel, taps, equation="pk,oik->pio")
    spectra = op("MatMul", forward, op.reshape(_gather(op, x, tiling, inputs, left), inputs, -1))
    mixed = op("MatMul", op.reshape(spectra, products, -1, x.channels), weights)

    tiles = op("Mul", _groups(op, tiling), tiling.dilation)
    biases = op("Pad", op("Expand", bias, op.vector(tiles, 1)), [0, 0, 1, 0])
    unbiased = op("MatMul", back, op.reshape(mixed, products, -1))
    values = op("Add", op.reshape(unbiased, tiling.outputs, -1, channels), biases)

    # Output m of tile t is in row m * (tiles + 1) + t.
    outputs, phases = np.divmod(np.arange(tiling.outputs * tiling.dilation, dtype=np.int64), tiling.dilation)
    within_group = op("Add", op("Mul", outputs, op("Add", tiles, 1)), phases)
    group_starts = op.reshape(op("Mul", op.count_to(_groups(op, tiling)), tiling.dilation), -1, 1)
    rows = op("Slice", op.reshape(op("Add", group_starts, within_group), -1), 0, tiling.span.length)
    return Signal(values, channels, tiling.span, rows, tiles, tiling)


def unfolded(op: Nodes, x: Signal, span: Span, phases: int, skipped: Operand) -> Signal:
    """Read each row as `phases` consecutive samples, and drop the first `skipped` of them."""
    rows = op("Add", op.reshape(op("Mul", x.rows, phases), -1, 1), list(range(phases)))
    rows = op("Slice", op.reshape(rows, -1), skipped, op("Add", skipped, span.length))
    return Signal(x.values, x.channels // phases, span, rows, op("Mul", x.zero_row, phases))


def _groups(op: Nodes, tiling: Tiling) -> str:
    """A group is `dilation` interleaved tiles, which together cover consecutive samples."""
    size = tiling.outputs * tiling.dilation
    return op("Div", op("Add", tiling.span.length, size - 1), size)


def _rows_of(op: Nodes, x: Signal, start: Operand, length: Operand) -> str:
    """Samples outside `x` read the zero row. A negative pad crops."""
    before = op("Sub", x.span.start, start)
    after = op("Sub", op("Sub", length, before), x.span.length)
    return op("Pad", x.rows, op.vector(before, after), op("Squeeze", x.zero_row))


def _gather(op: Nodes, x: Signal, tiling: Tiling, inputs: int, left: int) -> str:
    """(inputs, tiles + 1, channels)"""
    groups = _groups(op, tiling)
    dilation = tiling.dilation
    size = tiling.outputs * dilation
    length = op("Add", op("Mul", groups, size), (inputs - tiling.outputs) * dilation)
    rows = _rows_of(op, x, op("Sub", tiling.span.start, left), length)
    starts = op("Add", op.reshape(op("Mul", op.count_to(groups), size), -1, 1), list(range(dilation)))
    samples = op("Add", dilation * np.arange(inputs, dtype=np.int64)[:, None], op.reshape(starts, -1))
    index = op.reshape(op("GatherElements", rows, op.reshape(samples, -1)), inputs, -1)
    index = op("Pad", index, [0, 0, 0, 1], op("Squeeze", x.zero_row))
    return op("Gather", op.reshape(x.values, -1, x.channels), index)
