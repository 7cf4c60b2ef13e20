"""textlesslib's WaveGlow as a vocoder."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

import emg2speech_export
from emg2speech import RecordingError, Synthesizer
from emg2speech_export.checkpoints.recognize import load_vocoder
from emg2speech_export.checkpoints.state_dicts import without_weight_norm
from emg2speech_export.cli import main
from emg2speech_export.synthetic import synthetic_mel
from emg2speech_export.torch_graph import reference
from tests.support import HELLO, fails, small_checkpoint, snr_db, succeeds


def noise_behind(audio, log_mel, state):
    """The flows in the direction that training runs them, from the published equations."""
    weights = without_weight_norm(state)

    def conv(name, x, dilation=1):
        return functional.conv1d(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"), 1, "same", dilation)

    stretched = functional.conv_transpose1d(log_mel.T, weights["upsample.weight"], weights["upsample.bias"], 256)
    condition = torch.stack([stretched[:, start : audio.numel() : 8] for start in range(8)], 1).flatten(0, 1)
    x = audio.reshape(-1, 8).T
    early = []
    for flow in range(3):
        if flow == 2:
            early, x = [x[:2]], x[2:]
        known, other = conv(f"convinv.{flow}.conv", x).chunk(2)
        hidden = conv(f"WN.{flow}.start", known)
        skip = 0
        for layer, extra in enumerate(conv(f"WN.{flow}.cond_layer", condition).chunk(2)):
            content, gate = (conv(f"WN.{flow}.in_layers.{layer}", hidden, 2**layer) + extra).chunk(2)
            mixed = conv(f"WN.{flow}.res_skip_layers.{layer}", content.tanh() * gate.sigmoid())
            hidden = hidden + mixed[:8]
            skip = skip + mixed[-8:]
        shift, log_scale = conv(f"WN.{flow}.end", skip).chunk(2)
        x = torch.cat([known, log_scale.exp() * other + shift])
    return torch.cat([*early, x]).T.reshape(audio.shape)


@torch.no_grad()
def test_it_inverts_the_flows_and_subtracts_its_own_hiss(published):
    vocoder = load_vocoder(published / "waveglow/waveglow.pt")
    log_mel = torch.from_numpy(synthetic_mel(30))
    noise = vocoder.noise[:, :30]
    audio = vocoder.flows(log_mel[None], noise)
    state = torch.load(published / "waveglow/waveglow.pt")["model_dict"]
    torch.testing.assert_close(noise_behind(audio, log_mel, state), noise, atol=1e-3, rtol=0)
    assert noise.std() == pytest.approx(0.666, abs=0.02)

    transform = {"n_fft": 1024, "hop_length": 256, "window": torch.hann_window(1024)}
    still = vocoder.flows(torch.zeros(1, 88, 80), torch.zeros(1, 88, 256))
    hiss, spectra = (torch.stft(each.flatten(), **transform, return_complex=True) for each in (still, audio))
    expected = torch.istft(torch.polar((spectra.abs() - 0.1 * hiss[:, :1].abs()).relu(), spectra.angle()), **transform)
    found = reference(vocoder, log_mel.numpy()).ravel()
    assert snr_db(found, expected.numpy()) > 80 > 50 > snr_db(found, audio.numpy().ravel())


def test_its_bundle_speaks_without_pytorch(published, tmp_path):
    encoder = tmp_path / "encoder.pt"
    small_checkpoint(layers=1).save(encoder)
    vocoder = published / "waveglow/waveglow.pt"
    out = tmp_path / "out"
    assert "WaveGlow" in succeeds(main, encoder, "-o", out, "--vocoder", vocoder).output
    program = (
        "import sys, numpy, emg2speech; bundle, emg, out = sys.argv[1:]; "
        "numpy.save(out, emg2speech.Synthesizer(bundle).synthesize(emg).samples); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, out, HELLO, tmp_path / "audio.npy"], check=True)
    expected = emg2speech_export.load(encoder, vocoder=vocoder).synthesize(HELLO).samples
    assert snr_db(np.load(tmp_path / "audio.npy"), expected) > 30
    with pytest.raises(RecordingError, match=r"at most 30\.0 s"):
        Synthesizer(out).synthesize(np.resize(np.load(HELLO), (32_000, 8)))


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_file_that_is_odd_is_refused_and_never_run(published, tmp_path):
    original = published / "waveglow/waveglow.pt"
    content = torch.load(original)
    path = tmp_path / "odd.pt"
    export = [published / "gaddy/model.pt", "-o", tmp_path / "out", "--vocoder", path]
    torch.save(content | {"hparams": Planted(tmp_path / "ran")}, path)
    torch.testing.assert_close(load_vocoder(path).hiss, load_vocoder(original).hiss)
    torch.save({"model": Planted(tmp_path / "ran")}, path)
    fails(main, *export, saying="could run code")
    assert not (tmp_path / "ran").exists()
    content["model_dict"]["convinv.1.conv.weight"].zero_()
    torch.save(content, path)
    fails(main, *export, saying="looks like a WaveGlow")
    fails(main, original, "-o", tmp_path / "out", saying="is a vocoder")
