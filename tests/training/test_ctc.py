"""The CTC systems, from simulated corpora to speech, text and engines."""

import json
import pickle
import re

import numpy as np
import pytest
import torch

from emg2speech import Recognizer, Synthesizer, cli
from emg2speech.bundles import Bundle
from emg2speech.preprocessing import EchoDifferences
from emg2speech.recordings import Recording
from emg2speech_export import cli as export
from emg2speech_export.checkpoints.recognize import load_encoder
from emg2speech_training import trainer
from emg2speech_training.cli import main
from emg2speech_training.corpora.detect import open_corpus
from emg2speech_training.ctc.losses import consistency, unit_to_phone_table
from emg2speech_training.recipes import load_recipe
from tests.support import fails, succeeds

TEXT = "Pass the salt.\nWe are home.\nOpen a window.\nGood night.\n"
TDS = """base = "tds-small"
epochs = 120
learning_rate = 1e-2
[model]
blocks = 1
width = 4
dropout = 0
[clusters]
speech_model = "facebook/wav2vec2-base-960h"
count = 20
"""
RESNET = 'base = "sonispeech-small"\nepochs = 150\njoin = 2\npieces = 30\n[model]\nblocks = [1, 1, 1, 2]'
TARGET = ["--target", "rtx4090"]


def trained(folder, rig, recipe):
    (folder / "text.txt").write_text(TEXT)
    (folder / "recipe.toml").write_text(recipe)
    succeeds(main, "simulate", "--rig", rig, "--text", folder / "text.txt", "-o", folder / "corpus")
    return succeeds(main, "fit", folder / "corpus", "-o", folder / "run", "--recipe", folder / "recipe.toml").stderr


def error_rates(folder, *options):
    succeeds(main, "evaluate", folder / "bundle", folder / "corpus", "--split", "train", "-o", folder, *options)
    (evaluation,) = json.loads((folder / "results.json").read_text())["evaluations"]
    return {name: estimate["mean"] for name, estimate in evaluation["error_rates"].items()}


def capabilities(bundle):
    return {engine.build.compute_capability for engine in Bundle.open(bundle).manifest.stages[0].engines}


def test_emg_and_text_alone_give_units_and_speech(tmp_path):
    log = trained(tmp_path, "array", TDS)
    corpus = tmp_path / "corpus"
    assert not list(corpus.glob("*.flac"))
    losses = [float(value) for value in re.findall(r"training units ([\d.]+)", log)]
    assert losses[-1] < 0.5 * losses[0]
    (tmp_path / "decoder.toml").write_text("epochs = 2\n[model]\nwidth = 16")
    encoder = tmp_path / "run/last.pt"
    recipe = ["--recipe", tmp_path / "decoder.toml"]
    succeeds(main, "decoder", corpus, "-o", tmp_path / "decoder", "--encoder", encoder, *recipe)
    succeeds(export.main, encoder, "-o", tmp_path / "bundle", "--unit-decoder", tmp_path / "decoder/best.pt", *TARGET)
    assert capabilities(tmp_path / "bundle") == {89}
    assert Synthesizer(tmp_path / "bundle").synthesize(corpus / "00001.npy").duration_seconds > 0
    rates = error_rates(tmp_path, "--recognizer", "none")
    assert rates.keys() == {"uer", "per"}
    assert rates["uer"] < 0.9


def test_echoes_give_text(tmp_path):
    trained(tmp_path, "glasses", RESNET)
    bundle = tmp_path / "bundle"
    succeeds(export.main, tmp_path / "run/last.pt", "-o", bundle, *TARGET)
    assert capabilities(bundle) == {89}
    sound = tmp_path / "corpus/00001.wav"
    text = succeeds(cli.main, "transcribe", sound, "--model", bundle).stdout.strip()
    profiles = EchoDifferences()(Recording.load(sound).samples.astype(float), 100_000)
    np.save(tmp_path / "profiles.npy", profiles.reshape(-1, 320))
    assert Recognizer(bundle).transcribe(tmp_path / "profiles.npy") == text != ""
    assert {row.mode for row in open_corpus(tmp_path / "corpus").utterances} == {"voiced", "silent"}
    rates = error_rates(tmp_path)
    assert rates.keys() == {"text_cer", "text_ser", "text_wer"}
    assert rates["text_cer"] < 0.5
    assert "Written:" in (tmp_path / "report.html").read_text()


@pytest.fixture
def pickles(tmp_path):
    rng = np.random.default_rng(0)
    contents = {
        "DATA": [rng.standard_normal((31, 3000 + 100 * index)) for index in range(30)],
        "textLABELS": [f"we are {'very ' * index}qzxv" if index else "we are" for index in range(30)],
        "HuBERTLABELS": [rng.integers(100, size=9).tolist() for _ in range(30)],
    }
    for name, content in contents.items():
        (tmp_path / f"{name}.pkl").write_bytes(pickle.dumps(content))
    (tmp_path / "recipe.toml").write_text('base = "tds-causal"\nepochs = 3\nbatch_frames = 400\n[model]\nwidth = 1')
    return tmp_path


def test_the_authors_pickles_train_and_resume_exactly(pickles):
    def interrupt(line):
        if line.startswith("Epoch 1"):
            raise KeyboardInterrupt

    corpus = open_corpus(pickles)
    recipe = load_recipe(str(pickles / "recipe.toml"))
    assert [row.split for row in corpus.utterances] == ["train"] * 26 + ["validation"] * 3 + ["test"]
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(corpus, recipe, pickles / "broken", log=interrupt)
    resumed, whole = (
        load_encoder(trainer.fit(corpus, recipe, pickles / n).with_stem("last"))[0] for n in ("broken", "b")
    )
    torch.testing.assert_close(resumed.encoder.state_dict(), whole.encoder.state_dict(), rtol=0, atol=0)
    assert (whole.clusters, whole.preprocessing.filters) == (None, ())
    fails(main, "decoder", pickles, "-o", pickles / "c", "--encoder", pickles / "b/best.pt", saying="its own clusters")


def test_a_pickle_cannot_run_code(pickles):
    (pickles / "textLABELS.pkl").write_bytes(pickle.dumps([print]))
    fails(main, "fit", pickles, "-o", pickles / "run", "--recipe", "tds", saying="could run code")


def test_a_band_above_the_corpus_is_named(simulated, tmp_path):
    fails(main, "fit", simulated, "-o", tmp_path, "--recipe", "tds", saying="below half the sample rate of 1000 Hz")


def test_the_table_finds_each_units_phone_without_timings():
    rng = np.random.default_rng(0)
    pairs = []
    for _ in range(60):
        phones = rng.permutation(8)
        pairs.append((np.concatenate([3 * phone + np.arange(rng.integers(1, 4)) for phone in phones]), phones))
    table = unit_to_phone_table(pairs, 24, 8)
    assert table.argmax(1).tolist() == [unit // 3 for unit in range(24)]
    units = (20 * torch.eye(25)[[4, 4]]).log_softmax(1)
    phones = (20 * torch.eye(9)).log_softmax(1)
    assert consistency(units, phones[[1, 8]], table) < 0.5 < 2 < consistency(units, phones[[2, 8]], table)
