"""What the authors' own code computes, in PyTorch and through exported graphs."""

import numpy as np
import onnx
import pytest
import torch

from emg2speech import Synthesizer
from emg2speech.bundles import Bundle
from emg2speech.runtime import cpu_runner
from emg2speech_engines.onnx_runtime import CpuGraph
from emg2speech_export import cli, torch_graph
from emg2speech_export.bundling.parts import vocoder_part
from emg2speech_export.bundling.tracing import trace
from emg2speech_export.checkpoints.recognize import load_checkpoint, load_vocoder
from emg2speech_export.models.config import MambaConfig
from emg2speech_export.models.flat import PlainPass
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_export.models.layers.mamba import Mamba
from tests.support import run_frames, snr_db, succeeds


@pytest.fixture(scope="module")
def gaddy_bundle(reference, tmp_path_factory):
    """The authors' two checkpoint formats, through the command."""
    out = tmp_path_factory.mktemp("bundles") / "gaddy"
    vocoder = reference / "hifigan-v1/checkpoint"
    result = succeeds(cli.main, reference / "gaddy/model.pt", "-o", out, "--vocoder", vocoder)
    assert "these settings are assumed" in result.output
    return out


@pytest.mark.parametrize("file", ["gaddy/model.pt", "tds/model.pt", "tacotron2/checkpoint.pt", "hifigan-v1/checkpoint"])
def test_the_files_that_other_tests_make_are_laid_out_as_the_authors(reference, published, file):
    def shapes(folder):
        content = torch.load(folder / file, weights_only=False)
        state = content.get("model_dict") or content.get("generator") or content
        return {name: tensor.shape for name, tensor in state.items()}

    assert shapes(published) == shapes(reference)


@pytest.mark.parametrize("name", ["emg_600ms", "emg_1185ms", "emg_3500ms", "session/1_emg"])
@torch.no_grad()
def test_gaddy(reference, gaddy_bundle, name):
    expected = np.load(reference / f"gaddy/{name}.expected.npz")
    encoder = load_checkpoint(reference / "gaddy/model.pt")[0].encoder
    frames = expected["model_input"].reshape(-1, 8, 8)
    features = encoder.features(Frames.of(torch.from_numpy(frames)[None]), Carry()).values[0]
    np.testing.assert_allclose(encoder.phone_head(features), expected["phone_logits"], atol=2e-4)
    np.testing.assert_allclose(torch_graph.reference(encoder, frames), expected["mel"], atol=2e-4)
    spectrogram = Synthesizer(gaddy_bundle, engine="cpu").spectrogram(reference / f"gaddy/{name}.npy")
    np.testing.assert_allclose(spectrogram, expected["mel"], atol=2e-4)


def test_mamba(reference, tmp_path):
    block = Mamba(48, MambaConfig(expand=2, states=16))
    expected = np.load(reference / "mamba/expected.npz")
    block.load_state_dict(torch.load(reference / "mamba/block.pt"))
    np.testing.assert_allclose(torch_graph.reference(block, expected["input"][1]), expected["output"][1], atol=2e-4)
    onnx.save(trace(PlainPass(block), (48,)), tmp_path / "mamba.onnx")
    inputs = {"input": expected["input"], "mask": np.ones((2, 70), np.float32)}
    found = CpuGraph(tmp_path / "mamba.onnx", threads=1).run(inputs)["output"]
    np.testing.assert_allclose(found, expected["output"], atol=2e-4)


@pytest.mark.parametrize("name", ["hifigan-v1", "hifigan-v3"])
def test_hifigan(reference, gaddy_bundle, tmp_path, name):
    vocoder = load_vocoder(reference / name / "checkpoint")
    expected = np.load(reference / name / "expected.npz")
    assert snr_db(torch_graph.reference(vocoder, expected["mel"]).ravel(), expected["audio"]) >= 60
    folder = gaddy_bundle
    stage = Bundle.open(gaddy_bundle).manifest.stages[1]
    if name == "hifigan-v3":
        part = vocoder_part(vocoder, causal=False)
        part.write(tmp_path)
        folder = tmp_path
        stage = part.stage
    assert snr_db(run_frames(cpu_runner(stage, folder), expected["mel"]).ravel(), expected["audio"]) >= 60
