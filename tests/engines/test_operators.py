"""Each operator's ONNX function and its PyTorch form, against the definition written as loops."""

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, parser

from emg2speech_engines.operators import DOMAIN, FUNCTIONS, OPSET, loop_free_scan
from emg2speech_export.models.layers.operators import scan_by_doubling, selective_scan, windowed_attention
from tests.engines.definitions import attention_case, attention_definition, scan_case, scan_definition


def run_function(text, inputs, outputs, **attributes):
    function = parser.parse_function(text)
    name = function.name
    names = [f"in{index}" for index in range(len(inputs))]
    graph = helper.make_graph(
        [helper.make_node(name, names, outputs, domain=DOMAIN, **attributes)],
        name,
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, x.shape) for n, x in zip(names, inputs, strict=True)],
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in outputs],
    )
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(DOMAIN, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=[function])
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, dict(zip(names, inputs, strict=True)))


@pytest.mark.parametrize("lyric", [False, True])
@pytest.mark.parametrize("time", [1, 2, 32, 33, 37])
def test_scan(time, lyric):
    inputs = scan_case(time)
    texts = (FUNCTIONS["SelectiveScan"], loop_free_scan(time), loop_free_scan(200))
    from_onnx = [run_function(text, inputs, ["y", "last"], lyric=int(lyric)) for text in texts]
    from_torch = [form(*map(torch.from_numpy, inputs), lyric=lyric) for form in (selective_scan, scan_by_doubling)]
    for found in (*from_onnx, *from_torch):
        for value, expected in zip(found, scan_definition(*inputs, lyric=lyric), strict=True):
            np.testing.assert_allclose(value, expected, rtol=1e-4, atol=1e-4)


def test_scan_gradients():
    inputs = [torch.from_numpy(x).double().requires_grad_() for x in scan_case(4, inner=3, states=2)]
    assert torch.autograd.gradcheck(lambda *x: selective_scan(*x, lyric=True), inputs)


@pytest.mark.parametrize(("left", "right"), [(0, 0), (7, 0), (3, 9), (40, 40)])
@pytest.mark.parametrize("time", [1, 31, 32, 33, 70])
def test_attention(time, left, right):
    inputs = attention_case(time, left, right)
    options = {"left": left, "right": right, "scale": 0.4}
    expected, defined = attention_definition(*inputs, scale=0.4)
    (from_onnx,) = run_function(FUNCTIONS["WindowedAttention"], inputs, ["y"], **options)
    for found in (from_onnx, windowed_attention(*map(torch.from_numpy, inputs), **options).numpy()):
        assert np.isfinite(found).all()
        np.testing.assert_allclose(found[defined], expected[defined], atol=1e-4)
