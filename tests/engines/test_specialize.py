import numpy as np
import onnx
import pytest
from onnx import TensorProto

from emg2speech_engines.graph import GraphError
from emg2speech_engines.specialize import in_half_precision, with_fixed_shape


def input_types(model):
    """For each operator, the types that its first input has anywhere in the graph."""
    graph = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info)}
    found = {}
    for node in graph.node:
        found.setdefault(node.op_type, set()).add(types.get(node.input[0]))
    return found


def test_only_what_can_overflow_stays_in_fp32(small_bundle):
    model = in_half_precision(onnx.load(small_bundle / "encoder.onnx"))
    types = input_types(model)
    assert types["Conv"] == types["WindowedAttention"] == {TensorProto.FLOAT16}
    assert types["SelectiveScan"] == types["Abs"] == types["LayerNormalization"] == {TensorProto.FLOAT}
    assert {v.type.tensor_type.elem_type for v in (*model.graph.input, *model.graph.output)} == {TensorProto.FLOAT}
    scanned = {node.output[0] for node in model.graph.node if node.op_type == "SelectiveScan"}
    assert {node.op_type for node in model.graph.node if scanned & set(node.input)} == {"MatMul"}


def test_a_vocoder_is_fp16_throughout(small_bundle):
    types = input_types(in_half_precision(onnx.load(small_bundle / "vocoder.onnx")))
    assert types["Conv"] == types["ConvTranspose"] == types["LeakyRelu"] == types["Add"] == {TensorProto.FLOAT16}


def test_a_weight_too_large_for_fp16_is_refused(small_bundle):
    model = onnx.load(small_bundle / "vocoder.onnx")
    weight = next(tensor for tensor in model.graph.initializer if tensor.name.endswith("conv_pre.weight"))
    weight.raw_data = np.full(weight.dims, 1e5, np.float32).tobytes()
    with pytest.raises(GraphError, match="too large for fp16"):
        in_half_precision(model)


def test_a_fixed_graph_has_no_free_dimension(small_bundle):
    graph = with_fixed_shape(onnx.load(small_bundle / "encoder.onnx"), 48).graph
    shapes = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in (*graph.input, *graph.output)}
    assert shapes["output"] == [1, 48, 80]
    assert all(all(shape) for shape in shapes.values())
