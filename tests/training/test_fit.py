import re
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import emg2speech_export
from emg2speech import Recording
from emg2speech.preprocessing import Feed
from emg2speech_export.checkpoints.recognize import load_checkpoint
from emg2speech_export.models.encoder import Encoder
from emg2speech_export.torch_graph import reference
from emg2speech_training import trainer
from emg2speech_training.cli import main
from emg2speech_training.corpora.corpus import Corpus, Rig
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.errors import TrainingError
from emg2speech_training.loop.resume import saved_run, settings_of
from emg2speech_training.recipes import load_recipe
from tests.support import HELLO, ROOT, fails, small_checkpoint, succeeds

TINY = """epochs = 6
shards = 2
batch_frames = 600
learning_rate = 1e-2
[model]
width = 32
layers = 1
mlp_width = 32
"""
# What release 0.2 had, where a packaged recipe has changed since.
AS_RELEASED = {
    "cs-ets": 'mel_std = "corpus"',
    "sonispeech": """batch_rows = 0
batch_frames = 32000
optimizer = "adamw"
preprocessing.features = [{ step = "echo_profiles" }, { step = "unit_power" }]
""",
}


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "tiny.toml").write_text(TINY)
    return tmp_path / "tiny.toml"


def test_real_emg_goes_through_fit_and_is_spoken(data, recipe, tmp_path):
    corpus = data / "emg-uka/002-001"
    log = succeeds(main, "fit", corpus, "-o", tmp_path / "run", "--recipe", recipe).stderr
    distances = [float(value) for value in re.findall(r"validation distance ([\d.]+)", log)]
    assert min(distances) < 0.95 * distances[0]
    synth = emg2speech_export.load(tmp_path / "run/best.pt")
    assert (synth.input.channels, synth.input.sample_rate_hz, synth.input.simulated) == (6, 600, False)
    seconds = len(np.load(corpus / "0347.npy")) / 600
    assert synth.synthesize(corpus / "0347.npy").duration_seconds == pytest.approx(seconds, abs=0.04)


@pytest.mark.parametrize("base", ["small", "filter-bank-ensemble"])
def test_an_interrupted_run_resumes_to_the_same_weights(simulated, recipe, tmp_path, base):
    recipe.write_text(f'base = "{base}"\n{TINY}')

    def interrupt(line):
        if line.startswith("Epoch 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trainer.fit(Corpus.read(simulated), load_recipe(str(recipe)), tmp_path / "broken", log=interrupt)
    assert (
        "2 of 6 epochs done" in succeeds(main, "fit", simulated, "-o", tmp_path / "broken", "--recipe", recipe).stderr
    )
    succeeds(main, "fit", simulated, "-o", tmp_path / "whole", "--recipe", recipe)
    resumed, unbroken = (torch.load(tmp_path / name / "last.pt")["weights"] for name in ("broken", "whole"))
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
    fails(main, "fit", simulated, "-o", tmp_path / "whole", saying="another recipe")


@pytest.mark.parametrize(
    ("name", "identity"),
    [
        ("small", "60c2d8e689160db1b0c0f9f04679767a0162735f1794b4d518de5af17b221a30"),
        ("filter-bank", "50dac0e2bf332db1ed9e4c2d5930e1e58f4cd934d33c22ab708aafa0acb7ee8e"),
        ("cs-ets", "a91f7100ba4ae298e688676fedfae982486cb1d49521a62aa4eeca5e9a6f7316"),
        ("tds-small", "a5162460721525aa20804d35d57d68309d97a1a75f699313281927b08a077a4a"),
        ("sonispeech", "871991df93d910d523f0d6cd02e5eb95e1b73c27d1fee99863ed729243450243"),
        ("unit-decoder", "d660813ac7a4ddf343896d967010f0789736938bf13aa5b01acd34a05d3d070b"),
        ("vocoder", "bec2bb7ee6def7161179c586fe2ecfecebbe736d612ebc22305f556b64d8bf77"),
    ],
)
def test_a_run_that_stored_only_a_hash_resumes(tmp_path, name, identity):
    """Release 0.2.0 computed these hashes."""

    def settings(rows):
        encoder = ROOT / "tests/stored/encoder-1.pt"
        if name == "vocoder":
            return settings_of(steps=40, utterances=rows, encoder=encoder, hifigan=None)
        initial = encoder if name == "unit-decoder" else None
        (tmp_path / "released.toml").write_text(f'base = "{name}"\n{AS_RELEASED.get(name, "")}')
        recipe = load_recipe(str(tmp_path / "released.toml"))
        return settings_of(recipe=recipe, rig=Rig(sample_rate_hz=600), utterances=rows, initial=initial)

    torch.save({"training": {"identity": identity, "epochs": 3}}, tmp_path / "last.pt")
    assert saved_run(tmp_path / "last.pt", settings([Utterance(emg="a.npy")]))["training"]["epochs"] == 3
    with pytest.raises(TrainingError, match="another recipe or corpus"):
        saved_run(tmp_path / "last.pt", settings([Utterance(emg="b.npy")]))


@pytest.mark.parametrize(("name", "added_later"), [("small", "emphasis"), ("tds-small", "kernel")])
def test_a_setting_that_a_stored_run_lacks_had_its_default(tmp_path, name, added_later):
    stored = settings_of(recipe=load_recipe(name))
    del stored["recipe"]["seed"], stored["recipe"]["model"][added_later]
    torch.save({"training": {"settings": stored}}, tmp_path / "last.pt")
    given = settings_of(recipe=load_recipe(name))
    assert saved_run(tmp_path / "last.pt", given)
    given["recipe"]["model"][added_later] += 1
    with pytest.raises(TrainingError, match=rf"it differs in recipe\.model\.{added_later}\."):
        saved_run(tmp_path / "last.pt", given)


def test_two_processes_give_the_weights_of_one_and_survive_a_kill(simulated, recipe, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = ["--master-addr", "127.0.0.1", "--master-port", str(server.getsockname()[1])]
    tools = Path(sys.executable).parent
    fit = [tools / "emg2speech-train", "fit", simulated, "--recipe", recipe, "-o"]
    with subprocess.Popen([*fit, tmp_path / "killed"], stderr=subprocess.PIPE, text=True) as child:
        assert any(line.startswith("Epoch 1") for line in child.stderr)
        child.kill()
    succeeds(main, *fit[1:], tmp_path / "killed")
    subprocess.run(
        [tools / "torchrun", "--nproc-per-node", "2", *address, "--no-python", *fit, tmp_path / "two"], check=True
    )
    # Adam's running mean is linear in every step's gradients.
    one, two = (torch.load(tmp_path / run / "last.pt")["training"]["optimizer"]["state"] for run in ("killed", "two"))
    torch.testing.assert_close(one, two, atol=1e-5, rtol=1e-3)


def test_fine_tuning_starts_from_the_checkpoint(simulated, tmp_path):
    initial = small_checkpoint("cgs-ets-causal")
    initial.save(tmp_path / "start.pt")
    (tmp_path / "recipe.toml").write_text('base = "fine-tune"\nepochs = 1\nlearning_rate = 1e-7')
    succeeds(
        main,
        "fit",
        simulated,
        "-o",
        tmp_path / "run",
        "--recipe",
        tmp_path / "recipe.toml",
        "--init",
        tmp_path / "start.pt",
    )
    tuned, _ = load_checkpoint(tmp_path / "run/best.pt")
    assert tuned.preprocessing.causal
    torch.testing.assert_close(tuned.encoder.projection.weight, initial.encoder.projection.weight)
    small_checkpoint(channels=6).save(tmp_path / "six.pt")
    fails(main, "fit", simulated, "-o", tmp_path / "other", "--init", tmp_path / "six.pt", saying="reads 6 channels")


def test_several_members_are_trained_tuned_and_spoken_as_their_mean(simulated, tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text('base = "filter-bank"\nepochs = 2\n[model]\nwidth = 16\nlayers = 1\nmembers = 3')
    succeeds(main, "fit", simulated, "-o", tmp_path / "first", "--recipe", recipe)
    # The phone head of every member must follow a corpus with other phones.
    start = load_checkpoint(tmp_path / "first/best.pt")[0]
    encoder = Encoder(replace(start.encoder.config, phones=2))
    replace(start, encoder=encoder, phones=("s", "sil")).save(tmp_path / "start.pt")
    succeeds(main, "fit", simulated, "-o", tmp_path / "run", "--recipe", recipe, "--init", tmp_path / "start.pt")

    tuned = load_checkpoint(tmp_path / "run/best.pt")[0]
    synth = emg2speech_export.load(tmp_path / "run/best.pt")
    frames = Feed(Recording.load(HELLO), tuned.input, tuned.preprocessing, "it").preprocessed().frames
    mels = []
    for member, untrained in zip(tuned.encoder.members, encoder.members, strict=True):
        assert not torch.equal(member.mel_head.bias, untrained.mel_head.bias)
        alone = Encoder(replace(tuned.encoder.config, members=1)).eval()
        alone.load_state_dict(tuned.encoder.state_dict() | member.state_dict(), strict=False)
        mels.append(reference(alone, frames))
    assert np.abs(mels[1] - mels[2]).mean() > 0.1
    np.testing.assert_allclose(synth.spectrogram(HELLO), np.mean(mels, axis=0), atol=1e-3)


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("epoch = 3", "unknown field `epoch`"),
        ("[model]\nheads = 7", "must divide"),
        ('base = "x"', "not one of"),
        ("[model]\nattention_layers = [0, 2]", "the layers are 1 to 4"),
        ("[model]\nlyric_exponent = -1", "from 0 to 4"),
        ('base = "filter-bank"\n[model]\nmlp_activation = "swiglu"', "no attention, LyRIC or SwiGLU"),
    ],
)
def test_a_wrong_recipe(simulated, tmp_path, toml, message):
    (tmp_path / "recipe.toml").write_text(toml)
    fails(main, "fit", simulated, "-o", tmp_path / "run", "--recipe", tmp_path / "recipe.toml", saying=message)


def test_naming_a_family_gives_its_published_sizes(tmp_path):
    (tmp_path / "recipe.toml").write_text('[model]\nfamily = "cs-ets"')
    assert load_recipe(str(tmp_path / "recipe.toml")).model.width == 768
