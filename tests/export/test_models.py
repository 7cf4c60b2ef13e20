import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from emg2speech_export.models.config import PRESETS
from emg2speech_export.models.encoder import Encoder
from emg2speech_export.models.flat import StreamStep
from emg2speech_export.models.layers.carry import Carry, Frames, StreamCarry
from emg2speech_export.models.tds import Tds, TdsConfig
from emg2speech_export.synthetic import noise, synthetic_emg, synthetic_mel, synthetic_units
from emg2speech_export.torch_graph import reference
from tests.support import small_decoder, small_encoder, small_tds, small_vocoder

MODELS = {
    "gaddy": lambda: (small_encoder("gaddy"), synthetic_emg(45, 8)),
    "cs-ets": lambda: (small_encoder("cs-ets", left=6, right=2), synthetic_emg(45, 8)),
    "cgs-ets": lambda: (small_encoder("cgs-ets", channels=3), synthetic_emg(45, 3)),
    "causal": lambda: (small_encoder("cs-ets-causal"), synthetic_emg(45, 8)),
    "filter-bank": lambda: (small_encoder("filter-bank", emphasis=0.5), synthetic_emg(45, 8)),
    "tds": lambda: (small_tds().encoder, noise((5, 5), 45)),
    "timing": lambda: (small_decoder().decoder.timing, synthetic_units(12, 45)),
    "drawing": lambda: (small_decoder().decoder.drawing, noise((18,), 45)),
    "hifigan-1": lambda: (small_vocoder("1"), synthetic_mel(45)),
    "hifigan-2": lambda: (small_vocoder("2", rates=(16, 4, 4), kernels=(24, 4, 12)), synthetic_mel(45)),
}


@pytest.mark.parametrize(("family", "published"), [("gaddy", 54_187_136), ("cs-ets", 32.03e6), ("cgs-ets", 14.34e6)])
def test_parameter_counts(family, published):
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in Encoder(PRESETS[family]).parameters())
    assert count == pytest.approx(published, rel=0 if family == "gaddy" else 0.03)


def test_the_tds_encoders_parameter_count():
    assert sum(parameter.numel() for parameter in Tds(TdsConfig()).parameters()) == 1_861_420


@pytest.mark.parametrize("name", MODELS)
@given(length=st.integers(1, 45), chunk=st.integers(2, 20))
@torch.no_grad()
def test_padding_and_streaming_change_nothing(name, length, chunk):
    model, frames = MODELS[name]()
    expected = reference(model, frames[:length])
    delay = StreamStep(model, frames.shape[1:]).delay_frames
    padded = torch.full((1, length + delay, *frames.shape[1:]), 7.0)
    padded[0, :length] = torch.from_numpy(frames[:length])
    mask = (torch.arange(length + delay) < length).float()[None]
    np.testing.assert_allclose(
        model(Frames.of(padded, mask), Carry()).values[0, :length], expected, atol=1e-4, rtol=1e-5
    )

    stream = StreamCarry(model, {})
    pieces = []
    for values, valid in zip(padded.split(chunk, 1), mask.split(chunk, 1), strict=True):
        stream = StreamCarry(model, stream.next_state)
        pieces.append(model(Frames.of(values, valid), stream))
    np.testing.assert_allclose(
        torch.cat([piece.values for piece in pieces], 1)[0, delay:], expected, atol=1e-4, rtol=1e-5
    )
    assert torch.cat([piece.mask for piece in pieces], 1).flatten().tolist() == [0] * delay + [1] * length


@pytest.mark.parametrize("name", ["gaddy", "filter-bank", "hifigan-1", "hifigan-2"])
def test_the_stated_context_covers_every_dependency(name):
    model, frames = MODELS[name]()
    x = torch.from_numpy(frames)[None].double().requires_grad_()
    model.double()(Frames.of(x), Carry()).values[0, 22].square().sum().backward()
    used = x.grad[0].flatten(1).any(1).nonzero()
    left, right = model.context_frames
    assert 22 - left <= used.min() <= 23 - left
    assert 21 + right <= used.max() <= 22 + right
