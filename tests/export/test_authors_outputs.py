"""What the authors' own code computes, in PyTorch and through exported graphs."""

import numpy as np
import onnx
import pytest
import torch

from emg2speech import Synthesizer
from emg2speech.bundles import Bundle
from emg2speech.runtime import cpu_runner
from emg2speech_engines.onnx_runtime import CpuGraph
from emg2speech_export import torch_graph
from emg2speech_export.bundling.parts import vocoder_part
from emg2speech_export.bundling.tracing import trace
from emg2speech_export.checkpoints.recognize import load_checkpoint, load_vocoder
from emg2speech_export.models.config import MambaConfig
from emg2speech_export.models.flat import PlainPass
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_export.models.layers.mamba import Mamba
from tests.support import run_frames, snr_db


@pytest.mark.parametrize("name", ["emg_600ms", "emg_1185ms", "emg_3500ms", "session/1_emg"])
@torch.no_grad()
def test_gaddy(reference, gaddy_bundle, name):
    expected = np.load(reference / f"gaddy/{name}.expected.npz")
    encoder, frames = (
        load_checkpoint(reference / "gaddy/model.pt")[0].encoder,
        expected["model_input"].reshape(-1, 8, 8),
    )
    features = encoder.features(Frames.of(torch.from_numpy(frames)[None]), Carry()).values[0]
    np.testing.assert_allclose(encoder.phone_head(features), expected["phone_logits"], atol=2e-4)
    np.testing.assert_allclose(torch_graph.reference(encoder, frames), expected["mel"], atol=2e-4)
    spectrogram = Synthesizer(gaddy_bundle).spectrogram(reference / f"gaddy/{name}.npy")
    np.testing.assert_allclose(spectrogram, expected["mel"], atol=2e-4)


def test_mamba(reference, tmp_path):
    block, expected = Mamba(48, MambaConfig(expand=2, states=16)), np.load(reference / "mamba/expected.npz")
    block.load_state_dict(torch.load(reference / "mamba/block.pt"))
    np.testing.assert_allclose(torch_graph.reference(block, expected["input"][1]), expected["output"][1], atol=2e-4)
    onnx.save(trace(PlainPass(block), (48,)), tmp_path / "mamba.onnx")
    inputs = {"input": expected["input"], "mask": np.ones((2, 70), np.float32)}
    found = CpuGraph(tmp_path / "mamba.onnx", threads=1).run(inputs)["output"]
    np.testing.assert_allclose(found, expected["output"], atol=2e-4)


@pytest.mark.parametrize("name", ["hifigan-v1", "hifigan-v3"])
def test_hifigan(reference, gaddy_bundle, tmp_path, name):
    vocoder, expected = (
        load_vocoder(reference / name / "checkpoint"),
        np.load(reference / name / "expected.npz"),
    )
    assert snr_db(torch_graph.reference(vocoder, expected["mel"]).ravel(), expected["audio"]) >= 60
    folder, stage = gaddy_bundle, Bundle.open(gaddy_bundle).manifest.stages[1]
    if name == "hifigan-v3":
        (part := vocoder_part(vocoder, causal=False)).write(tmp_path)
        folder, stage = tmp_path, part.stage
    assert snr_db(run_frames(cpu_runner(stage, folder), expected["mel"]).ravel(), expected["audio"]) >= 60
