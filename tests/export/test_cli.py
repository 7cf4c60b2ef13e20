import json
import os
import pickle
import shutil
import sys

import numpy as np
import onnx
import pytest
import torch

from emg2speech import Synthesizer
from emg2speech.bundles import Bundle
from emg2speech_export.bundling import stages
from emg2speech_export.cli import main
from emg2speech_export.models.flat import PlainPass
from tests.support import HELLO, ROOT, fails, run, small_checkpoint, small_encoder, succeeds


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_checkpoint("gaddy", layers=1).save(tmp_path / "own.pt")


def without(prefix):
    return lambda state: {name: value for name, value in state.items() if not name.startswith(prefix)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state | {"session_emb.weight": torch.zeros(1)}, "2021 model"),
        (without("w_aux"), "recogniser"),
        (without("transformer.layers.0.norm2"), "is missing"),
        (without("transformer.layers.0.linear1"), "missing or odd"),
        (lambda state: state | {"extra": torch.zeros(1)}, "extra is not part of it"),
        (lambda state: state | {"w_out.weight": torch.zeros(26, 32)}, "has shape (26, 32), not (80, 32)"),
        (lambda state: state | {"w_out.bias": torch.full((80,), torch.nan)}, "NaN"),
        (lambda state: {"weights": state}, "its keys begin weights"),
        (lambda state: list(state), "holds a list"),
        (lambda state: state | {"hook": MakesAFolder()}, "could run code"),
        (lambda state: {"generator": state}, "is a vocoder"),
        (lambda state: {"emg2speech_format_version": 99}, "Upgrade emg2speech"),
    ],
)
def test_a_checkpoint_that_does_not_fit(published, tmp_path, change, message):
    torch.save(change(torch.load(published / "gaddy/model.pt")), "model.pt")
    shutil.copy(published / "gaddy/normalizers.pkl", ".")
    fails(main, "model.pt", "-o", "out", saying=message)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.pt", "normalizers.pkl", "own.pt"]


@pytest.mark.parametrize("size", [0, 10, 5000])
def test_a_truncated_checkpoint(tmp_path, size):
    os.truncate("own.pt", size)
    fails(main, "own.pt", "-o", "out", saying="not a whole PyTorch checkpoint")


def test_gaddy_needs_normalisers_that_run_no_code(published, tmp_path):
    shutil.copy(published / "gaddy/model.pt", ".")
    fails(main, "model.pt", "-o", "out", saying="--normalizers")
    (tmp_path / "normalizers.pkl").write_bytes(pickle.dumps([MakesAFolder()]))
    fails(main, "model.pt", "-o", "out", saying="could run code")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sampling_rate": 16000}, "sampling_rate is 16000"),
        ({"fmax": None}, "fmax is None"),
        ({"upsample_rates": [8, 8, 2, 4]}, "512 samples a frame"),
        ({"upsample_initial_channel": 512}, "has shape"),
        ({"resblock": "2"}, "is missing"),
        (None, "needs its config.json"),
    ],
)
def test_a_vocoder_that_does_not_fit(published, tmp_path, changes, message):
    shutil.copy(published / "hifigan-v1/checkpoint", "generator")
    if changes:
        config = json.loads((published / "hifigan-v1/config.json").read_text())
        (tmp_path / "config.json").write_text(json.dumps(config | changes))
    fails(main, "own.pt", "-o", "out", "--vocoder", "generator", saying=message)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[input]\nrate = 600", "unknown field `rate`"),
        ("[input]\nchannels = 6", "the weights read 8"),
        ("[preprocessing]\nfeatures = []", "exactly one frame step"),
        ("[input", "Cannot use the settings"),
    ],
)
def test_bad_settings(tmp_path, toml, message):
    (tmp_path / "settings.toml").write_text(toml)
    fails(main, "own.pt", "-o", "out", "--config", "settings.toml", saying=message)


def test_exporting_again_applies_settings_and_keeps_the_users_files(tmp_path, small_bundle):
    shutil.copytree(small_bundle, "voice")
    (tmp_path / "voice/notes.txt").write_text("electrode 3 was loose")
    (tmp_path / "settings.toml").write_text("[input]\nmains_hz = 50\nmicrovolts_per_unit = 1")
    succeeds(main, "own.pt", "-o", "voice", "--config", "settings.toml", "--calibrate", HELLO)
    synth = Synthesizer("voice")
    assert synth.input.mains_hz == 50
    assert 10 < synth.input.amplitude < 100
    assert np.abs(synth.synthesize(HELLO).samples).max() > 0
    assert (tmp_path / "voice/notes.txt").read_text() == "electrode 3 was loose"
    assert not (tmp_path / "voice/vocoder.onnx").exists()


def test_a_folder_that_is_no_bundle_is_left_alone(tmp_path):
    fails(main, "own.pt", "-o", tmp_path, saying="is not a bundle")
    assert (tmp_path / "own.pt").exists()


def test_a_graph_that_disagrees_is_never_written(small_bundle, monkeypatch):
    shutil.copytree(small_bundle, "voice")
    trace = stages.trace
    other = small_encoder("gaddy", layers=1, right=4)
    monkeypatch.setattr(stages, "trace", lambda _, shape, **__: trace(PlainPass(other), shape))
    result = run(main, "own.pt", "-o", "voice")
    assert result.exit_code == 1
    assert "differs from PyTorch" in result.stderr
    assert Bundle.open("voice").manifest == Bundle.open(small_bundle).manifest


def test_a_bundle_holds_custom_nodes_shared_weights_and_no_local_path(small_bundle):
    for name in ("encoder.onnx", "encoder.single-pass.onnx"):
        model = onnx.load(small_bundle / name)
        onnx.checker.check_model(model, full_check=True)
        custom = [node.op_type for node in model.graph.node if node.domain == "emg2speech"]
        assert custom == ["SelectiveScan", "WindowedAttention", "SelectiveScan"]
        assert {function.name for function in model.functions} == set(custom)
    weights = sum(parameter.numel() for parameter in small_encoder("cgs-ets").parameters())
    assert (small_bundle / "encoder.weights").stat().st_size < 4.2 * weights
    for path in small_bundle.iterdir():
        assert not any(str(local).encode() in path.read_bytes() for local in (ROOT, sys.prefix, small_bundle.parent))
