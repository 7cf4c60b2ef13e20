"""Translate a graph of 2-D convolutions and group norms into one that convolves tiles in a transform domain.

Every image becomes (time, bins, channels), so that a tile is gathered as whole rows of channels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx

from emg2speech_engines.arithmetic import ceil_div
from emg2speech_engines.graph import INPUT, OUTPUT, GraphError
from emg2speech_engines.nodes import Nodes, Operand, attributes_of
from emg2speech_engines.tiling.transforms import transform

# Of a tile. Larger ones lose too much precision in two dimensions.
_TIME_OUTPUTS = 4
_MOST_BIN_OUTPUTS = 5
# ONNX Runtime packs one constant matrix once, but a stack of them on every call. With so many channels, that matters.
_FEWEST_UNSTACKED = 256


@dataclass(frozen=True)
class _Image:
    values: str  # (time, bins, channels)
    time: str
    bins: int
    channels: int
    # A norm and its affine step wait here, to be applied as one.
    scale: str | None = None
    shift: str | None = None


def tiled_planes(model: onnx.ModelProto) -> onnx.ModelProto:
    """`model` takes (1, time, channels, bins). What follows its mean over bins is left as it is."""
    op = Nodes("t")
    graph = model.graph
    shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    _, _, channels, bins = (dimension.dim_value for dimension in graph.input[0].type.tensor_type.shape.dim)
    first = op("Transpose", op("Squeeze", INPUT, 0), perm=[0, 2, 1])
    images = {INPUT: _Image(first, op("Shape", first, end=1), bins, channels)}
    rest = []
    for node in graph.node:
        operands = [images[name] for name in node.input[: 1 if node.op_type == "Reshape" else 2] if name in images]
        if not operands:
            rest.append(node)
        elif node.op_type == "ReduceMean":
            mean = op("Transpose", op("ReduceMean", _applied(op, operands[0]), 1), perm=[1, 2, 0])
            rest.append(onnx.helper.make_node("Identity", [mean], node.output))
        elif node.op_type != "Shape":
            images[node.output[0]] = _translate(op, node, operands, shapes)
    nodes = []
    used = {OUTPUT}
    for node in reversed([*op.nodes, *rest]):
        if used.intersection(node.output):
            nodes.append(node)
            used.update(node.input)
    constants = [tensor for tensor in (*op.constants, *graph.initializer) if tensor.name in used]
    tiled = onnx.helper.make_graph(nodes[::-1], "tiled", graph.input, graph.output, constants)
    return onnx.helper.make_model(tiled, opset_imports=model.opset_import, ir_version=model.ir_version)


def _translate(op: Nodes, node: onnx.NodeProto, operands: list[_Image], shapes: dict[str, tuple[int, ...]]) -> _Image:
    x = operands[0]
    match node.op_type, len(operands):
        case "Conv", 1 if len(node.input) == 2:
            return _convolve(op, replace(x, values=_applied(op, x)), node, shapes[node.input[1]])
        case "InstanceNormalization", 1:
            return _normalised(op, x, shapes[node.input[1]][0], attributes_of(node)["epsilon"])
        case "Mul", 1 if x.scale and x.shift:
            factor = op.reshape(node.input[1], -1)
            return replace(x, scale=op("Mul", x.scale, factor), shift=op("Mul", x.shift, factor))
        case "Add", 1 if x.shift:
            return replace(x, shift=op("Add", x.shift, op.reshape(node.input[1], -1)))
        case "Add", 2:
            return _Image(op("Add", *(_applied(op, each) for each in operands)), x.time, x.bins, x.channels)
        case "Relu", 1:
            return _Image(op("Relu", _applied(op, x)), x.time, x.bins, x.channels)
        case "Transpose" | "Reshape", 1:
            return x
    raise GraphError(f"A graph with {node.op_type} cannot be tiled.")


def _applied(op: Nodes, x: _Image) -> str:
    return op("Add", op("Mul", x.values, x.scale), x.shift) if x.scale and x.shift else x.values


def _normalised(op: Nodes, x: _Image, groups: int, epsilon: float) -> _Image:
    def of_group(values: str) -> str:
        means = op("ReduceMean", op.reshape(op("ReduceMean", op.reshape(values, -1, x.channels), 0), groups, -1), 1)
        return op.reshape(op("Expand", means, [groups, x.channels // groups]), -1)

    mean = of_group(x.values)
    variance = op("Relu", op("Sub", of_group(op("Mul", x.values, x.values)), op("Mul", mean, mean)))
    scale = op("Reciprocal", op("Sqrt", op("Add", variance, np.array(epsilon, np.float32))))
    return replace(x, scale=scale, shift=op("Neg", op("Mul", mean, scale)))


def _convolve(op: Nodes, x: _Image, node: onnx.NodeProto, shape: tuple[int, ...]) -> _Image:
    channels, _, *kernel = shape
    attributes = attributes_of(node)
    strides = attributes["strides"]
    pads = attributes["pads"]
    time = _ceiling(op, x.time, strides[0])
    bins = ceil_div(x.bins, strides[1])
    if strides == [1, 1] and kernel == [3, 3]:
        return _Image(_in_tiles(op, x, node.input[1], channels), time, bins, channels)
    patches = _patches(op, x, (time, bins), strides, kernel, pads, [0, 2, 1, 3])
    weights = op.reshape(op("Transpose", node.input[1], perm=[2, 3, 1, 0]), -1, channels)
    values = op("MatMul", op.reshape(patches, -1, math.prod(kernel) * x.channels), weights)
    return _Image(op.reshape(values, -1, bins, channels), time, bins, channels)


def _in_tiles(op: Nodes, x: _Image, taps: str, channels: int) -> str:
    across = ceil_div(x.bins, _MOST_BIN_OUTPUTS)
    outputs = (_TIME_OUTPUTS, ceil_div(x.bins, across))
    down = _ceiling(op, x.time, _TIME_OUTPUTS)
    inputs = [size + 2 for size in outputs]
    in_time, in_bins = (transform(size, 3) for size in inputs)
    products = math.prod(inputs)
    # The runtime folds this product on loading, so the file holds only the original weights.
    weights = op("Einsum", np.kron(in_time.kernel, in_bins.kernel), op.reshape(taps, 0, 0, -1), equation="pk,oik->pio")
    tiles = _patches(op, x, (down, across), outputs, inputs, (1, 1), [1, 3, 0, 2])
    spectra = op("MatMul", np.kron(in_time.forward, in_bins.forward), op.reshape(tiles, products, -1))
    spectra = op.reshape(spectra, products, -1, x.channels)
    if channels < _FEWEST_UNSTACKED:
        mixed = op("MatMul", spectra, weights)
    else:
        each = (np.array(index, np.int64) for index in range(products))
        mixed = op.vector(*(op("MatMul", op("Gather", spectra, index), op("Gather", weights, index)) for index in each))
    values = op("MatMul", np.kron(in_time.back, in_bins.back), op.reshape(mixed, products, -1))

    rows = op.reshape(op.count_to(op("Mul", down, math.prod(outputs) * across)), *outputs, -1, across)
    rows = op.reshape(op("Transpose", rows, perm=[2, 0, 3, 1]), -1, across * outputs[1])
    return op("Gather", op.reshape(values, -1, channels), op("Slice", rows, [0, 0], op.vector(x.time, x.bins)))


def _patches(
    op: Nodes,
    x: _Image,
    counts: tuple[str, int],
    strides: Sequence[int],
    sizes: Sequence[int],
    pads: Sequence[int],
    order: list[int],
) -> str:
    """(patches down, their time, patches across, their bins) in that `order`, then channels. Outside are zeros."""
    count = op("Mul", x.time, x.bins)
    down = op("Add", op.reshape(op("Mul", op.count_to(counts[0]), strides[0]), -1, 1), list(range(sizes[0])))
    across = strides[1] * np.arange(counts[1], dtype=np.int64)[:, None] + np.arange(sizes[1])
    # Row numbers are padded in place of the image itself. The row after the last is zeros.
    rows = op("Pad", op.reshape(op.count_to(count), -1, x.bins), [*pads[:2], *sizes], op("Squeeze", count))
    index = op("Transpose", op("Gather", op("Gather", rows, across, axis=1), down), perm=order)
    return op("Gather", op("Pad", op.reshape(x.values, -1, x.channels), [0, 0, 1, 0]), index)


def _ceiling(op: Nodes, count: Operand, step: int) -> str:
    return op("Div", op("Add", count, step - 1), step)
