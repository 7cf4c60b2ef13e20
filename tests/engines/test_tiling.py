import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from emg2speech_engines.graph import GraphError
from emg2speech_engines.onnx_runtime import CpuGraph
from emg2speech_engines.tiling.rewrite import tiled
from emg2speech_engines.tiling.transforms import cheapest, transform
from emg2speech_export.bundling.tracing import trace
from emg2speech_export.models.flat import PlainPass
from emg2speech_export.synthetic import synthetic_mel
from emg2speech_export.torch_graph import reference
from tests.support import small_vocoder, snr_db


@pytest.mark.parametrize(("inputs", "taps"), [(3, 2), (4, 1), (8, 3), (12, 7), (14, 7), (28, 11), (48, 21)])
@pytest.mark.parametrize("dft", [False, True])
def test_a_transform_is_a_convolution(inputs, taps, dft):
    rng = np.random.default_rng(0)
    t = transform(inputs, taps, dft=dft)
    x = rng.standard_normal(inputs, np.float32)
    w = rng.standard_normal(taps, np.float32)
    assert snr_db(t.back @ ((t.kernel @ w) * (t.forward @ x)), np.correlate(x, w)) > 95


def test_only_the_dft_survives_bfloat16():
    def rounded(array):
        return torch.from_numpy(array).bfloat16().float().numpy()

    def snr(t):
        products = rounded(rounded(t.kernel @ w)[:, None] * rounded(rounded(t.forward) @ x))
        return snr_db(rounded(t.back) @ products, np.stack([np.correlate(column, w) for column in x.T], axis=1))

    rng = np.random.default_rng(0)
    x = rng.standard_normal((24, 200), np.float32)
    w = rng.standard_normal(11, np.float32)
    assert snr(transform(24, 11)) < 35 < 40 < snr(transform(24, 11, dft=True))


def test_wide_layers_need_a_fifth_of_the_products():
    outputs, products = cheapest(11, 128, 128, 8192).back.shape
    assert products / outputs < 11 / 5


@pytest.fixture(scope="module", params=[False, True], ids=["fp32", "bf16"])
def odd_vocoder(tmp_path_factory, request):
    """Type 2 blocks, and upsampling kernels of one, one and a half, and three strides. Only some layers are tiled."""
    vocoder = small_vocoder("2", rates=(16, 4, 4), kernels=(24, 4, 12), width=128)
    path = tmp_path_factory.mktemp("tiled") / "tiled.onnx"
    onnx.save(tiled(trace(PlainPass(vocoder), (80,)), block_frames=64, bf16=request.param), path)
    return vocoder, CpuGraph(path, threads=1)


@given(st.lists(st.integers(0, 40), min_size=3, max_size=3).map(sorted))
def test_any_kept_range_of_any_block(odd_vocoder, cuts):
    vocoder, graph = odd_vocoder
    first = cuts[0]
    last = cuts[1] + 1
    frames = cuts[2] + 1
    mel = synthetic_mel(frames)
    found = graph.run({"input": mel[None], "keep": np.array([first, last])})["output"][0]
    assert snr_db(found, reference(vocoder, mel)[first:last]) > 80


def test_an_unknown_operator_is_refused(small_bundle):
    model = onnx.load(small_bundle / "vocoder.onnx")
    next(node for node in model.graph.node if node.op_type == "Tanh").op_type = "Sigmoid"
    with pytest.raises(GraphError, match="Sigmoid"):
        tiled(model, block_frames=64)
