"""Derive what a GPU engine is built from: a graph in mixed fp16, at one fixed length."""

from enum import IntEnum

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from emg2speech_engines.graph import BATCH, TIME, GraphError
from emg2speech_engines.tensorrt.building import Job

_PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul", "WindowedAttention"}
# LyRIC squares its input, and the scan sums such squares, so either can pass fp16's 65,504.
_UNBOUNDED = {"Abs", "SelectiveScan"}
_NORMS = {"BatchNormalization", "InstanceNormalization", "LayerNormalization", "LogSoftmax"}
_KEEP_THEIR_TYPES = {"Cast", "Constant", "ConstantOfShape", "Range", "Shape"}


class _Range(IntEnum):
    FULL = 0  # fp32 that would also fit fp16.
    HALF = 1
    UNBOUNDED = 2  # fp32 until a norm tames it.


def specialized(job: Job) -> onnx.ModelProto:
    model = onnx.load(job.graph)
    if job.build.precision == "fp16":
        model = in_half_precision(model)
    return with_fixed_shape(model, None if job.dynamic else job.frames)


def with_fixed_shape(model: onnx.ModelProto, frames: int | None) -> onnx.ModelProto:
    """One row of `frames`, or of any length if that is None."""
    fixed = onnx.ModelProto()
    fixed.CopyFrom(model)
    for value in (*fixed.graph.input, *fixed.graph.output):
        for dimension in value.type.tensor_type.shape.dim:
            if size := {BATCH: 1, TIME: frames}.get(dimension.dim_param):
                dimension.dim_value = size
    return fixed


def in_half_precision(model: onnx.ModelProto) -> onnx.ModelProto:
    """Products, and the cheap operations after them, run in fp16. Inputs and outputs stay fp32.

    TensorRT's networks are strongly typed, so these casts decide the precision of every layer.
    """
    result = onnx.shape_inference.infer_shapes(model)
    graph = result.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    values = (*graph.input, *graph.value_info, *graph.output)
    floats = {value.name for value in values if value.type.tensor_type.elem_type == TensorProto.FLOAT}
    floats |= {name for name, tensor in weights.items() if tensor.data_type == TensorProto.FLOAT}
    ranges = dict.fromkeys(floats, _Range.FULL)
    outputs = {value.name for value in graph.output}
    nodes: list[onnx.NodeProto] = []
    versions: dict[tuple[str, bool], str] = {(name, False): name for name in floats}

    def typed(name: str, half: bool) -> str:
        if (name, half) not in versions:
            new = versions[name, half] = f"{name}.fp16" if half else name
            if name in weights:
                weights[new] = _halved(weights[name], new)
            else:
                to = TensorProto.FLOAT16 if half else TensorProto.FLOAT
                nodes.append(helper.make_node("Cast", [versions[name, not half]], [new], to=to))
        return versions[name, half]

    for node in graph.node:
        widest = max((ranges[name] for name in node.input if name in floats), default=_Range.FULL)
        kind = _result_range(node.op_type, widest)
        half = kind == _Range.HALF
        node.input[:] = [typed(name, half) if name in floats else name for name in node.input]
        made = [name for name in node.output if name in floats]
        ranges |= dict.fromkeys(made, kind)
        if half:
            node.output[:] = [f"{name}.fp16" if name in floats else name for name in node.output]
            for name in made:
                versions[name, True] = f"{versions.pop((name, False))}.fp16"
        nodes.append(node)
        for name in outputs.intersection(made):
            typed(name, False)

    used = {name for node in nodes for name in node.input}
    kept = [tensor for name, tensor in weights.items() if name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    return result


def _result_range(op: str, widest_input: _Range) -> _Range:
    if op in _NORMS or op in _KEEP_THEIR_TYPES:
        return _Range.FULL
    if op in _UNBOUNDED:
        return _Range.UNBOUNDED
    return max(widest_input, _Range.HALF) if op in _PRODUCTS else widest_input


def _halved(tensor: TensorProto, name: str) -> TensorProto:
    array = numpy_helper.to_array(tensor)
    if np.abs(array).max(initial=0) > np.finfo(np.float16).max:
        raise GraphError(f"The weight {tensor.name} is too large for fp16.")
    return numpy_helper.from_array(array.astype(np.float16), name)
