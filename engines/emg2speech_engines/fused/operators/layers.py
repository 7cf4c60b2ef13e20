"""The operators that have weights: convolutions and linear layers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emg2speech_engines.arithmetic import ceil_div
from emg2speech_engines.fused.code.mamba import DEPTHWISE, Depthwise
from emg2speech_engines.fused.operators import images
from emg2speech_engines.fused.planning.products import Axis
from emg2speech_engines.fused.planning.recorder import Recorder
from emg2speech_engines.fused.planning.steps import TASK_NUMBERS, Call, byte_strides
from emg2speech_engines.fused.planning.tensors import Tensor, Value, require

_LONGEST_REACH = 4096  # Of a stride, a dilation or a padding.


def matmul(r: Recorder, x: Value, weights: Value) -> Value:
    if isinstance(x, np.ndarray) and x.ndim == 2:  # The weights stand on the left.
        swap = [*range(weights.ndim - 2), weights.ndim - 1, weights.ndim - 2]
        taps = r.derived(x, "left", lambda matrix: matrix[:, :, None, None])
        return _linear(r, weights.transpose(swap), taps).transpose(swap)
    require(weights.ndim == 2, "a matrix of weights")
    return _linear(r, x, r.derived(weights, "linear", lambda matrix: matrix.T[:, :, None, None]))


def gemm(
    r: Recorder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    require(alpha == beta == 1 and not transA and x.ndim == weights.ndim == 2, "a plain linear layer")
    taps = r.derived(weights, ("gemm", transB), lambda matrix: (matrix if transB else matrix.T)[:, :, None, None])
    out = _linear(r, x, taps)
    return out if bias is None else r.apply("add", out, Tensor.of(bias).broadcast(out.shape))


def conv(
    r: Recorder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
) -> Value:
    rank = x.ndim - 2
    require(rank in (1, 2) and weights.ndim == x.ndim and auto_pad == "NOTSET", "a convolution over one or two axes")
    ones = [1] * rank
    pads = pads or [0] * 2 * rank
    axes = [Axis(*each) for each in zip(strides or ones, dilations or ones, pads[:rank], strict=True)]
    _require_reach([*strides, *dilations], pads)
    lengths = [
        (length + axis.before + after - axis.dilation * (taps - 1) - 1) // axis.stride + 1
        for length, axis, after, taps in zip(x.shape[2:], axes, pads[rank:], weights.shape[2:], strict=True)
    ]
    if group > 1:
        require(rank == 1 and weights.shape[:2] == (group, 1) and x.shape[1] == group, "one group, or one a channel")
        return _depthwise(r, x, weights, bias, axes[0], lengths[0])
    if rank == 2:
        image = Tensor.of(x).transpose([0, 2, 3, 1])
        return images.convolved(r, image, weights, _bias(r, bias), axes, lengths).transpose([0, 3, 1, 2])
    taps = r.derived(weights, "conv", lambda array: array[..., None])
    out = r.product(_channels_last(r, x), taps, _bias(r, bias), [*axes, Axis()], [*lengths, 1])
    return r.reshaped(out.transpose([0, 3, 1, 2]), [x.shape[0], len(taps), *lengths])


def conv_transpose(
    r: Recorder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    strides: Sequence[int] = (1,),
    dilations: Sequence[int] = (1,),
    pads: Sequence[int] = (0, 0),
    output_padding: Sequence[int] = (0,),
) -> Value:
    """A short ordinary convolution, whose outputs are the `stride` phases of each channel."""
    is_plain = auto_pad == "NOTSET" and group == 1 and list(dilations) == [1] and not any(output_padding)
    require(x.ndim == weights.ndim == 3 and is_plain, "a plain transposed convolution over one axis")
    _require_reach(strides, pads)
    (stride,) = strides
    before, after = pads
    channels, outputs, kernel = weights.shape
    count = ceil_div(kernel, stride)

    def by_phase(array: NDArray[Any]) -> NDArray[Any]:
        if kernel % stride:
            array = np.pad(array, [(0, 0), (0, 0), (0, -kernel % stride)])
        phases = array.reshape(channels, outputs, count, stride).transpose(0, 2, 3, 1)
        return phases.reshape(channels, count, -1, 1)[:, ::-1].transpose(2, 0, 1, 3)

    taps = r.derived(weights, ("phases", stride), by_phase)
    biases = None if bias is None else r.derived(bias, ("phases", stride), lambda array: np.tile(array, stride))
    batch, _, rows = x.shape
    out = r.product(_channels_last(r, x), taps, biases, [Axis(before=count - 1), Axis()], [rows + count - 1, 1])
    length = (rows - 1) * stride + kernel - before - after
    require(length > 0, "tensors that are not empty")
    samples = r.reshaped(out, [batch, out.shape[1] * stride, outputs])
    return samples.sliced(1, before, before + length).transpose([0, 2, 1])


def _require_reach(steps: Sequence[int], pads: Sequence[int]) -> None:
    fit = all(1 <= step <= _LONGEST_REACH for step in steps) and all(0 <= pad <= _LONGEST_REACH for pad in pads)
    require(fit, f"strides, dilations and padding of at most {_LONGEST_REACH}")


def _bias(r: Recorder, bias: Value | None) -> NDArray[Any] | None:
    return None if bias is None else r.derived(bias, "bias", lambda array: array)


def _channels_last(r: Recorder, x: Value) -> Tensor:
    return r.adjacent(r.reshaped(x, [*x.shape, 1]).transpose([0, 2, 3, 1]))


def _linear(r: Recorder, x: Value, taps: NDArray[Any]) -> Tensor:
    rows = r.rows(x)
    signal = r.reshaped(rows, [1, rows.shape[0], 1, rows.shape[1]])
    out = r.product(signal, taps, None, [Axis(), Axis()], [rows.shape[0], 1])
    return r.reshaped(out, [*x.shape[:-1], len(taps)])


def _depthwise(r: Recorder, x: Value, weights: Value, bias: Value | None, axis: Axis, y_rows: int) -> Tensor:
    batch, channels, rows = x.shape
    signal = r.adjacent(x.transpose([0, 2, 1]))
    taps = r.derived(weights, "depthwise", lambda array: array[:, 0].T.copy())
    out = Tensor.new([batch, y_rows, channels])
    task_rows = ceil_div(TASK_NUMBERS, channels)
    x_batch, x_row, _ = byte_strides(signal)
    arguments = Depthwise(
        x=signal,
        x_batch=x_batch,
        x_row=x_row,
        rows=rows,
        channels=channels,
        y=out,
        y_rows=y_rows,
        taps=r.dense(taps, taps.shape),
        tap_count=len(taps),
        bias=r.dense(np.zeros(channels, np.float32) if bias is None else bias, [channels]),
        stride=axis.stride,
        dilation=axis.dilation,
        top=axis.before,
        all_rows=batch * y_rows,
        task_rows=task_rows,
    )
    r.steps.append(Call(DEPTHWISE, ceil_div(math.prod(out.shape[:2]), task_rows), arguments, out))
    return out.transpose([0, 2, 1])
