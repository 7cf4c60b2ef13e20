"""The fused convolution, in every form that this machine runs, against float64."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emg2speech_engines.fused.code.transforms import DIRECT, TRANSFORMS
from emg2speech_engines.fused.onnx_file import Node
from emg2speech_engines.fused.planning import costs
from emg2speech_engines.fused.planning.products import Product
from emg2speech_engines.graph import KEEP, OUTPUT
from tests.engines.fused_support import FORMS, Sketch, assert_close, guarded_run, noise

pytestmark = pytest.mark.parametrize("form", FORMS)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=30)
widths = st.one_of(st.integers(1, 40), st.sampled_from([16, 32, 64, 80, 144]))
rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def convolved(x, taps, strides, dilations, pads):
    """x: (batch, channels, rows, columns)"""
    x = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *zip(pads[:2], pads[2:], strict=True)])
    spans = [dilation * (count - 1) + 1 for dilation, count in zip(dilations, taps.shape[2:], strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, axis=(2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    return np.einsum("bcijkl,ockl->boij", windows, taps.astype(np.float64), optimize=True)


def convolved_1d(x, taps, dilation, pads, stride=1):
    return convolved(x[..., None], taps[..., None], (stride, 1), (dilation, 1), (pads[0], 0, pads[1], 0))[..., 0]


def weights(rng, *shape):
    return noise(rng, *shape) / np.float32(np.sqrt(np.prod(shape[1:])))


def after_a_product(op, name="x"):
    """The first product of a graph stays in fp32, so this one takes that place."""
    op("MatMul", name, np.ones((op.inputs[name].shape[-1], 1), np.float32))
    return name


@pytest.mark.parametrize("transform", [DIRECT, *TRANSFORMS], ids=lambda transform: transform.name)
@seeded
@given(rngs, widths, widths, st.integers(1, 400), st.integers(1, 6), st.integers(0, 3), st.integers(1, 3), st.data())
def test_a_whole_layer(form, transform, rng, channels, outputs, rows, dilation, skips, threads, data):
    kernel = data.draw(st.integers(1, 9 if transform is DIRECT else transform.taps))
    batch = data.draw(st.integers(1, 2))
    reach = dilation * (kernel - 1)
    before = data.draw(st.integers(0, reach))
    pads = [before, reach - before]
    x = noise(rng, batch, channels, rows)
    addends = {f"skip{index}": noise(rng, batch, rows, outputs) for index in range(skips)}
    taps = weights(rng, outputs, channels, kernel)
    bias = noise(rng, outputs)
    op = Sketch(x=x.transpose(0, 2, 1), **addends)
    y = op("LeakyRelu", op("Div", op("Transpose", after_a_product(op), perm=[0, 2, 1]), 3.0), alpha=0.1)
    y = op("Conv", y, taps, bias, dilations=[dilation], pads=pads)
    expected = convolved_1d(np.maximum(x, 0.1 * x) / 3, taps, dilation, pads) + bias[:, None]
    for name, addend in addends.items():
        y = op("Add", op("Transpose", name, perm=[0, 2, 1]), y)
        expected += addend.transpose(0, 2, 1)
    chosen = transform if transform.survives_bf16 or not FORMS[form][1] else DIRECT
    with mock.patch.object(costs, "cheapest", return_value=chosen):
        assert_close(*op.run(form, y, threads=threads), expected, form)


@seeded
@given(rngs, widths, widths, st.data())
def test_over_two_axes_with_strides(form, rng, channels, outputs, data):
    kernels, strides, dilations = (data.draw(st.tuples(*[st.integers(1, most)] * 2)) for most in (5, 3, 2))
    pads = data.draw(st.tuples(*[st.integers(0, 4)] * 4))
    lengths = [
        max(1, dilation * (kernel - 1) + 1 - before - after) + data.draw(st.integers(0, 30))
        for kernel, dilation, before, after in zip(kernels, dilations, pads[:2], pads[2:], strict=True)
    ]
    x = noise(rng, data.draw(st.integers(1, 2)), channels, *lengths)
    taps = weights(rng, outputs, channels, *kernels)
    op = Sketch(x=x)
    y = op("Conv", after_a_product(op), taps, strides=strides, dilations=dilations, pads=pads)
    assert_close(*op.run(form, y), convolved(x, taps, strides, dilations, pads), form)


@seeded
@given(rngs, st.integers(1, 2), widths, st.integers(1, 20), st.integers(3, 15), st.data())
def test_few_channels_share_a_vector_with_their_neighbours(form, rng, channels, outputs, rows, columns, data):
    strides = data.draw(st.tuples(*[st.integers(1, 4)] * 2))
    pads = (1, data.draw(st.integers(0, 2)), 1, data.draw(st.integers(0, 2)))
    x = noise(rng, data.draw(st.integers(1, 2)), channels, rows, columns)
    taps = weights(rng, outputs, channels, 3, 3)
    bias = noise(rng, outputs)
    op = Sketch(x=x)
    y = op("Conv", op("Relu", after_a_product(op)), taps, bias, strides=strides, pads=pads)
    expected = convolved(np.maximum(x, 0), taps, strides, (1, 1), pads) + bias[:, None, None]
    with mock.patch.object(Product, "call", autospec=True, side_effect=Product.call) as planned:
        assert_close(*op.run(form, y), expected, form)
    assert planned.call_args.args[0].taps.shape == (outputs, 3 * channels, 3, 1)


@seeded
@given(rngs, widths, widths, st.integers(1, 100), st.integers(1, 8), st.integers(0, 9), st.data())
def test_transposed(form, rng, channels, outputs, rows, stride, excess, data):
    kernel = stride + excess
    pad = data.draw(st.integers(0, excess // 2))
    x = noise(rng, data.draw(st.integers(1, 2)), channels, rows)
    taps = weights(rng, outputs, channels, kernel)
    bias = noise(rng, outputs)
    op = Sketch(x=x)
    y = op("ConvTranspose", after_a_product(op), taps.transpose(1, 0, 2), bias, strides=[stride], pads=[pad, pad])
    spread = np.zeros((*x.shape[:2], (rows - 1) * stride + 1))
    spread[:, :, ::stride] = x
    expected = convolved_1d(spread, taps[:, :, ::-1], 1, [kernel - 1 - pad] * 2) + bias[:, None]
    assert_close(*op.run(form, y), expected, form)


@seeded
@given(rngs, st.integers(1, 1200), st.integers(1, 600), st.integers(1, 120), st.integers(1, 3))
def test_linear(form, rng, channels, outputs, rows, threads):
    x = noise(rng, rows, channels)
    matrix = weights(rng, outputs, channels)
    bias = noise(rng, outputs)
    op = Sketch(x=x)
    active = op("Relu", after_a_product(op))
    ways = [op("Add", op("MatMul", active, matrix.T.copy()), bias), op("Gemm", active, matrix, bias, transB=1)]
    for found in op.run(form, *ways, threads=threads):
        assert_close(found, np.maximum(x, 0).astype(np.float64) @ matrix.T + bias, form)


@seeded
@given(rngs, st.integers(2, 150), st.integers(1, 90), st.integers(1, 9), st.integers(1, 3), st.integers(1, 3))
def test_each_channel_alone(form, rng, channels, rows, kernel, dilation, stride):
    x = noise(rng, 2, channels, rows)
    taps = noise(rng, channels, 1, kernel)
    pads = [dilation * (kernel - 1), 1]
    op = Sketch(x=x)
    y = op("Conv", "x", taps, group=channels, pads=pads, dilations=[dilation], strides=[stride])
    assert_close(*op.run(form, y), convolved_1d(x, np.eye(channels)[:, :, None] * taps, dilation, pads, stride))


@seeded
@given(rngs, st.integers(1, 120), st.data())
def test_kept_frames_need_nothing_that_was_left_out(form, rng, rows, data):
    start = data.draw(st.integers(0, rows - 1))
    stop = data.draw(st.integers(start + 1, rows))
    op = Sketch(x=noise(rng, 1, rows, 32))
    x = op("Transpose", "x", perm=[0, 2, 1])
    x = op("ConvTranspose", x, weights(rng, 32, 32, 8), strides=[4], pads=[2, 2])
    for dilation in (1, 5):
        x = op(
            "Add", x, op("Conv", op("Relu", x), weights(rng, 32, 32, 7), dilations=[dilation], pads=[3 * dilation] * 2)
        )
    samples = op("Tanh", op("Conv", x, weights(rng, 1, 32, 3) / 8, pads=[1, 1]))
    op.nodes.append(Node("Identity", (op("Reshape", samples, [1, -1, 4]),), (OUTPUT,), {}))
    (whole,) = op.run(form, OUTPUT)
    (kept,) = guarded_run(op.graph(OUTPUT), op.inputs | {KEEP: (start, stop)}, form)
    assert_close(kept, whole[:, start:stop], form)


def test_the_input_of_a_graph_is_never_rounded(form):
    x = np.float32(1 + np.arange(64)[None] / 4096)
    op = Sketch(x=x)
    identity = np.eye(64, dtype=np.float32)
    first = op("MatMul", "x", identity)
    exact, rounded = op.run(form, first, op("MatMul", first, identity))
    np.testing.assert_array_equal(exact, x)
    assert (rounded != x).any() == FORMS[form][1]
