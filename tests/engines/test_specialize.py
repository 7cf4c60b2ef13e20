import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto

from emg2speech_engines.graph import GraphError
from emg2speech_engines.half_precision import in_half_precision, with_gpu_rounding
from emg2speech_engines.specialize import fix_shape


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
    model = onnx.load(small_bundle / "encoder.onnx")
    fix_shape(model, 48)
    graph = model.graph
    shapes = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in (*graph.input, *graph.output)}
    assert shapes["output"] == [1, 48, 80]
    assert all(all(shape) for shape in shapes.values())


def parsed(body, weights):
    header = '<ir_version: 10, opset_import: ["" : 20]> g (float[1, 2, 2] x) => (float[1, n, 2] y)'
    return onnx.parser.parse_model(f"{header} <{weights}> {{ {body} }}")


def output_of(model, x):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": np.float32(x)})[0]


@pytest.mark.parametrize(
    "after_a_product",
    [
        'y = Resize (p, "", scales)',
        """go = Constant <value = bool {1}> ()
        y = If (go) <then_branch = a () => (float[1, 2, 2] t) { t = MatMul (p, other) },
                     else_branch = b () => (float[1, 2, 2] e) { e = Neg (p) }>""",
    ],
)
def test_what_must_be_fp32_stays_so(after_a_product):
    weights = "float[2, 2] w = {1, 2, 3, 4}, float[2, 2] other = {0, 1, 1, 0}, float[3] scales = {1, 2, 1}"
    model = parsed(f"p = MatMul (x, w) {after_a_product}", weights)
    half = in_half_precision(model)
    onnx.checker.check_model(half, full_check=True)
    x = [[[1, 2], [3, 5]]]
    np.testing.assert_array_equal(output_of(with_gpu_rounding(half), x), output_of(model, x))


def test_on_a_cpu_it_rounds_and_overflows_as_on_a_gpu():
    weights = "float[2, 2] up = {1000, 0, 0, 1}, float[2, 2] down = {0.001, 0, 0, 1}"
    half = in_half_precision(parsed("p = MatMul (x, up) y = MatMul (p, down)", weights))
    (found,) = output_of(with_gpu_rounding(half), [[[100, 1], [0, 2049]]])
    assert (found[0, 0], found[1, 1]) == (np.inf, 2048)
