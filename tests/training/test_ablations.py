"""The variants that the CGS-ETS paper compares, each from a recipe to the engines."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from emg2speech import Recording, Synthesizer
from emg2speech.preprocessing import Feed
from emg2speech_engines.fused.coverage import covered
from emg2speech_engines.fused.graph import FusedGraph
from emg2speech_engines.fused.planning.tensors import NotCoveredError
from emg2speech_engines.onnx_runtime import CpuGraph
from emg2speech_export import cli
from emg2speech_export.checkpoints.own import Checkpoint
from emg2speech_export.models.encoder import Encoder
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_export.torch_graph import reference
from emg2speech_training.recipes import load_recipe
from tests.engines.fused_support import FORMS, team_for
from tests.engines.test_fused_graphs import contents_of, inputs_for
from tests.support import HELLO, shaken, small_checkpoint, succeeds


@pytest.fixture
def build(tmp_path):
    def build(keys, layers=1):
        path = tmp_path / "recipe.toml"
        path.write_text(f'base = "cgs-ets"\n[model]\nwidth = 32\nmlp_width = 48\nlayers = {layers}\n{keys}')
        torch.manual_seed(0)
        return shaken(Encoder(load_recipe(str(path)).model))

    return build


def lyric(exponent):
    return lambda x: x * x.abs() ** exponent


@pytest.mark.parametrize(
    ("keys", "inner", "gate"),
    [
        ("", lyric(1), lyric(1)),
        *((f"lyric_exponent = {power}", lyric(power), lyric(power)) for power in (0, 0.5, 2, 3)),
        ('mamba.activation = "silu"', functional.silu, functional.silu),
        ('mamba.gate_activation = "silu"\nlyric_exponent = 2', lyric(2), functional.silu),
        ('mamba = {activation = "silu", gate_activation = "lyric"}', functional.silu, lyric(1)),
    ],
)
def test_mamba_equals_its_recurrence_written_out(build, keys, inner, gate):
    block = build(keys).layers[0]["mamba"].block.double()
    given = torch.randn(9, 32).double()
    x, z = block.in_proj(given).chunk(2, dim=1)
    x = inner(block.conv1d(functional.pad(x.T, (3, 0))).T)
    dt, b, c = block.x_proj(x).split([2, 8, 8], dim=1)
    state = 0
    read = []
    for t, step in enumerate(functional.softplus(block.dt_proj(dt))):
        state = (-step[:, None] * block.A_log.exp()).exp() * state + (step * x[t]).outer(b[t])
        read.append(state @ c[t] + block.D * x[t])
    found = block(Frames.of(given[None]), Carry()).values[0]
    torch.testing.assert_close(found, block.out_proj(torch.stack(read) * gate(z)))


@pytest.mark.parametrize(
    ("name", "hidden"), [("swiglu", lambda x: functional.silu(x[..., :48]) * x[..., 48:]), ("lyric", lyric(1))]
)
def test_the_mlps_activation(build, name, hidden):
    block = build(f'mlp_activation = "{name}"').layers[0]["mlp"].block
    x = torch.randn(1, 5, 32)
    torch.testing.assert_close(block(Frames.of(x), Carry()).values, block.down(hidden(block.up(x))))


def test_lyric_in_the_front_end_keeps_the_sign(build):
    emg = Frames(torch.randn(1, 8, 40), torch.ones(1, 1, 40), 2)
    assert build("").front_end[0](emg, Carry()).values.min() == 0
    assert build('front_end_activation = "lyric"').front_end[0](emg, Carry()).values.min() < 0


def test_a_fractional_exponent_has_a_gradient_at_zero(build):
    encoder = build("lyric_exponent = 0.5")
    encoder(Frames.of(torch.randn(1, 6, 8, 8), torch.arange(6.0)[None].clamp(max=1)), Carry()).values.sum().backward()
    assert encoder.projection.weight.grad.isfinite().all()


@pytest.mark.parametrize(
    ("keys", "expected"), [("", [1, 3]), ("attention_layers = [1, 2]", [1, 2]), ("attention_layers = []", [])]
)
def test_which_layers_have_attention(build, keys, expected):
    assert [n for n, layer in enumerate(build(keys, layers=4).layers, 1) if "attention" in layer] == expected


@pytest.mark.parametrize(
    ("keys", "on_kernels"),
    [
        ('lyric_exponent = 2\nmlp_activation = "swiglu"', True),
        ('lyric_exponent = 0.3\nmlp_activation = "lyric"\nfront_end_activation = "lyric"', False),
    ],
)
def test_variants_export_and_speak_on_the_engines(build, keys, on_kernels, tmp_path):
    usual = small_checkpoint()
    checkpoint = Checkpoint(build(f"{keys}\nattention_layers = []"), usual.input, usual.preprocessing)
    checkpoint.save(tmp_path / "best.pt")
    succeeds(cli.main, tmp_path / "best.pt", "-o", tmp_path / "voice")
    frames = Feed(Recording.load(HELLO), usual.input, usual.preprocessing, "it").preprocessed().frames
    expected = reference(checkpoint.encoder, frames)
    for engine, limit in (("cpu", 1e-3), ("openvino", 0.05)):
        with Synthesizer(tmp_path / "voice", engine=engine) as synth:
            assert np.abs(synth.spectrogram(HELLO) - expected).mean() < limit, engine
    # A model this small would not be given to the kernels, so they are asked directly.
    contents = contents_of(tmp_path / "voice")
    graph = FusedGraph(covered("encoder.onnx", contents), team_for(next(iter(FORMS))), bf16=False)
    inputs = inputs_for(tmp_path / "voice/encoder.onnx", 1, 20)
    if on_kernels:
        wanted = CpuGraph(tmp_path / "voice/encoder.onnx", threads=1).run(inputs)["output"]
        np.testing.assert_allclose(graph.run(inputs)["output"], wanted, atol=1e-3)
    else:  # ONNX Runtime then runs it.
        with pytest.raises(NotCoveredError):
            graph.run(inputs)
