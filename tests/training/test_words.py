"""The word recipe, pooled corpora and calibration."""

import json
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import torch

import emg2speech_export
from emg2speech import Recognizer
from emg2speech.bundles import Bundle
from emg2speech.preprocessing import Activity, Envelopes
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_training import trainer
from emg2speech_training.cli import main
from emg2speech_training.corpora.corpus import Corpus, Rig
from emg2speech_training.corpora.pool import open_corpora
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.corpora.textgrids import Phone
from emg2speech_training.errors import CorpusError
from emg2speech_training.loop import precision
from emg2speech_training.mel.features import extract
from emg2speech_training.recipes import load_recipe
from emg2speech_training.words import targets
from emg2speech_training.words.task import word_checkpoint
from tests.support import ROOT, fails, succeeds
from tests.word_models import HEAD, tone_voice

WORDS = ["see", "mom", "two", "fish", "no", "back"]
RATE_HZ = 600
TINY = """base = "words"
epochs = 14
linear_epochs = 8
batch_frames = 400
row_frames = 100
learning_rate = 1e-2
[model]
width = 32
filters = 8
layers = 1
members = 2
"""


def write_corpus(folder, count, seed, *, order=slice(None), rate_hz=RATE_HZ):
    """Silent, with text only and rest at both ends. Each phone tenses six muscles in its own way."""
    folder.mkdir()
    rng = np.random.default_rng(seed)
    efforts = dict(zip(HEAD.symbols, np.random.default_rng(0).lognormal(2, 1, (len(HEAD.symbols), 6)), strict=True))
    efforts["sil"] = np.ones(6)
    rows = []
    for index in range(count):
        text = " ".join(rng.choice(WORDS, 4))
        phones = ["sil", *(p for ways in targets.sentence_of(text, targets.english(), HEAD) for p in ways[0]), "sil"]
        seconds = [rng.uniform(0.3, 0.6) if phone == "sil" else rng.uniform(0.08, 0.16) for phone in phones]
        effort = np.repeat([efforts[phone] for phone in phones], np.rint(np.multiply(seconds, rate_hz)).astype(int), 0)
        np.save(folder / f"{index}.npy", (effort * rng.standard_normal(effort.shape))[:, order].astype(np.float32))
        rows.append(Utterance(emg=f"{index}.npy", mode="silent", text=text, split="test" if index < 5 else "train"))
    Corpus(folder, Rig(sample_rate_hz=rate_hz), rows).write()
    return folder


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    """Two days at different rates, a run on both, and its bundle."""
    folder = tmp_path_factory.mktemp("days")
    write_corpus(folder / "monday", 35, 1)
    write_corpus(folder / "tuesday", 25, 2, rate_hz=1000)
    (folder / "tiny.toml").write_text(TINY)
    (folder / "words.txt").write_text(" ".join(WORDS))
    succeeds(main, "fit", folder / "monday", folder / "tuesday", "-o", folder / "run", "--recipe", folder / "tiny.toml")
    language = ["--vocabulary", folder / "words.txt", "--voice", tone_voice(folder)]
    succeeds(main, "calibrate", folder / "run", folder / "monday", "-o", folder / "bundle", *language)
    return folder


def test_words_are_learned_from_text_alone(days, tmp_path):
    succeeds(main, "evaluate", days / "bundle", days / "tuesday", "--recognizer", "none", "-o", tmp_path)
    (found,) = json.loads((tmp_path / "results.json").read_text())["evaluations"]
    assert found["error_rates"]["text_wer"]["mean"] <= 0.1
    assert found["error_rates"]["withheld"]["mean"] <= 0.2
    assert (found["language"]["vocabulary"], found["language"]["unknown_share"]) == (len(WORDS), 0)
    words = Recognizer(days / "bundle").recognize(days / "monday/0.npy").words
    seconds = len(np.load(days / "monday/0.npy")) / RATE_HZ
    assert 0.2 < words[0].start_seconds < 0.7
    assert 0.2 < seconds - words[-1].end_seconds < 0.7


def test_a_face_at_rest_says_nothing(days):
    rest = np.random.default_rng(0).standard_normal((2 * RATE_HZ, 6))
    assert Recognizer(days / "bundle").transcribe(rest) == ""


def test_calibration_follows_moved_electrodes_and_keeps_the_language(days, tmp_path):
    moved = write_corpus(tmp_path / "moved", 25, 3, order=[1, 2, 0, 3, 4, 5])
    (tmp_path / "eager.toml").write_text("learning_rate = 1e-2\nbatch_frames = 400\nepochs = 20")
    arguments = ["calibrate", days / "bundle", moved, "-o", tmp_path / "new", "--recipe", tmp_path / "eager.toml"]
    report = succeeds(main, *arguments).stdout
    before, after = map(float, re.search(r"([\d.]+)% before, ([\d.]+)% after. The new", report).groups())
    assert after < before / 2
    assert Bundle.open(tmp_path / "new").manifest.lexicon == Bundle.open(days / "bundle").manifest.lexicon


def test_calibration_keeps_a_better_old_model(days, tmp_path):
    (tmp_path / "ruinous.toml").write_text("learning_rate = 3\nweight_decay = 0.3\nepochs = 2")
    arguments = ["calibrate", days / "bundle", days / "monday", "-o", tmp_path / "new"]
    assert "it is kept" in succeeds(main, *arguments, "--recipe", tmp_path / "ruinous.toml").stdout
    old, new = (word_checkpoint(each / "encoder.pt").encoder for each in (days / "bundle", tmp_path / "new"))
    torch.testing.assert_close(old.state_dict(), new.state_dict())


def test_what_cannot_be_calibrated(days, tmp_path):
    out = ["-o", tmp_path / "out"]
    fails(main, "calibrate", ROOT / "tests/stored/text-2", days / "monday", *out, saying="not a word model")
    fails(main, "calibrate", days / "run", write_corpus(tmp_path / "few", 8, 0), *out, saying="needs 5 sentences")
    fails(main, "fit", days / "monday", days / "monday", *out, saying="named twice")


def test_a_run_that_aligns_itself_resumes_to_the_same_weights(days, tmp_path):
    def interrupt(line):
        if line.startswith("Epoch 2"):
            raise KeyboardInterrupt

    recipe = msgspec.structs.replace(load_recipe(str(days / "tiny.toml")), epochs=3, linear_epochs=1)
    corpus = open_corpora([days / "tuesday"])
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(corpus, recipe, tmp_path / "broken", log=interrupt)
    runs = [trainer.fit(corpus, recipe, tmp_path / name).with_name("last.pt") for name in ("broken", "whole")]
    torch.testing.assert_close(*(word_checkpoint(run).encoder.state_dict() for run in runs), rtol=0, atol=0)


def test_rows_with_unknown_words_wait_for_a_lexicon(days, tmp_path):
    corpus = Corpus.read(shutil.copytree(days / "tuesday", tmp_path / "corpus"))
    replace(corpus, utterances=[msgspec.structs.replace(r, text=f"zorp {r.text}") for r in corpus.utterances]).write()
    arguments = ["fit", corpus.folder, "-o", tmp_path / "run", "--recipe", days / "tiny.toml", "--epochs", 1]
    fails(main, *arguments, saying="lacks zorp")
    (corpus.folder / "lexicon.txt").write_text("zorp Z AO1 R P")
    assert "0 of 1 epochs" in succeeds(main, *arguments).stderr


def test_a_textgrid_is_used_if_its_phones_are_arpabet():
    seconds = np.arange(6) + 0.5
    found = targets.from_textgrid([Phone(0, 1, "sil"), Phone(1, 5, "AXR0")], seconds, HEAD)
    first, second = HEAD.columns_of("ER")
    assert found.tolist() == [78, first, first, second, second, 78]
    assert targets.from_textgrid([Phone(0, 1, "b"), Phone(1, 5, "ɑː")], seconds, HEAD) is None


@pytest.mark.parametrize("rate_hz", [250, 600, 2000])
def test_envelopes_do_not_depend_on_an_electrodes_gain(rate_hz):
    seconds = np.arange(2 * rate_hz)[:, None] / rate_hz
    signal = np.random.default_rng(0).standard_normal((len(seconds), 4)) * np.where(seconds < 1, 1, 10)
    signal[:, 1] = signal[:, 0]
    signal[rate_hz:, 1] *= -1
    frames = Envelopes()(signal, rate_hz)
    np.testing.assert_allclose(Envelopes()(signal * [1, 30, 0.1, 2], rate_hz), frames, atol=1e-3)
    change = frames[55:].mean(axis=0) - frames[:45].mean(axis=0)
    assert change[:, : Envelopes.BANDS].mean() == pytest.approx(np.log(100), abs=0.4)
    assert change[0, Envelopes.BANDS + Envelopes.SLOW] == pytest.approx(-4, abs=0.01)
    assert np.isfinite(Envelopes()(signal * [1, 0, 1, 1], rate_hz)).all()


@pytest.mark.parametrize("rate_hz", [250, 600, 1024, 2000])
def test_activity_is_the_same_for_any_gain_offset_and_rate(rate_hz):
    seconds = np.arange(3 * rate_hz)[:, None] / rate_hz
    muscles = np.random.default_rng(0).standard_normal((len(seconds), 4)) * np.where(seconds < 1.5, 1, 10)
    signal = muscles + 20 * np.sin(2 * np.pi * 2 * seconds) * [1, 0, 0, 0]
    step = Activity()
    frames = step(signal, rate_hz)
    assert frames.shape == (len(Envelopes()(signal, rate_hz)), *step.frame_shape(4))
    np.testing.assert_allclose(step(signal * [1, 30, 0.1, 2] + 5000, rate_hz), frames, atol=5e-3)
    powers, slow, *_ = np.split(frames, np.cumsum(step.columns(4)), axis=2)
    assert (powers[85:, 2:].mean() - powers[:65, 2:].mean()) == pytest.approx(np.log(100), abs=0.5)
    window, hop = step.sizes(rate_hz)
    skin = np.sin(2 * np.pi * 2 * (window / 2 + hop * np.arange(len(frames))) / rate_hz)
    assert all(np.corrcoef(skin, track)[0, 1] > 0.9 for track in slow[:, 0].T)
    assert np.isfinite(step(signal * [1, 0, 1, 1], rate_hz)).all()
    assert [len(step(signal[:count], rate_hz)) for count in (window - 1, window)] == [0, 1]


def test_a_loud_first_sample_does_not_drown_the_first_word():
    signal = np.random.default_rng(0).standard_normal((2 * RATE_HZ, 4))
    loud = np.vstack([np.full(4, 4), signal[1:]])
    before, after = (Activity()(each, RATE_HZ)[3:15, :, 7:10] for each in (signal, loud))
    assert np.abs(after - before).mean() < 0.25


def test_each_half_of_a_phone_has_its_neighbour():
    def states(*phones):
        return [column for phone in phones for column in HEAD.columns_of(phone)]

    found = targets.neighbours_of(np.repeat(states("S", "IY", "IY", "sil", "N"), 2), HEAD)[::2]
    assert [HEAD.symbols[index] for index in found] == ["sil", "IY", "S", "IY", "IY", "sil", "IY", "sil", "sil"]


def test_the_search_reads_the_scores_that_training_fitted(days):
    checkpoint = word_checkpoint(days / "run/best.pt")
    model = checkpoint.encoder.eval()
    signal = np.load(days / "monday/0.npy").astype(float)
    features = Frames.of(torch.from_numpy(checkpoint.preprocessing.frames(signal, rate_hz=RATE_HZ))[None])
    scores = model(features, Carry()).values[0].unflatten(1, (HEAD.size, -1))
    for module in model.modules():
        module.training = not isinstance(module, torch.nn.Dropout)
    state = HEAD.columns_of("IY")[1]
    plain, hidden = zip(*(member(model.parts_of(features)) for member in model.members), strict=True)
    chosen = torch.full(hidden[0].shape[:2], state)
    logits = [member.neighbours(each, chosen)[0] for member, each in zip(model.members, hidden, strict=True)]
    evidence = torch.stack(logits).mean(0).log_softmax(1) - model.neighbour_log_prior[state]
    expected = torch.stack(plain).mean(0)[0, :, state, None] - model.log_prior[state] + 0.6 * evidence
    torch.testing.assert_close(scores[:, state], expected, atol=1e-3, rtol=0)
    assert not scores[:, HEAD.columns_of("sil")[0]].diff().any()


def test_a_stored_word_bundle_is_calibrated(tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/words-3.zip", tmp_path / "old")
    day = write_corpus(tmp_path / "day", 12, 0, order=[0, 1, 2, 3, 4, 5, 0, 1], rate_hz=1000)
    (tmp_path / "brief.toml").write_text("epochs = 1")
    succeeds(main, "calibrate", tmp_path / "old", day, "-o", tmp_path / "new", "--recipe", tmp_path / "brief.toml")
    old, new = (Bundle.open(tmp_path / name).manifest for name in ("old", "new"))
    assert (new.heads, new.preprocessing, new.lexicon) == (old.heads, old.preprocessing, old.lexicon)


def test_a_silent_row_may_name_its_target(simulated, tmp_path):
    corpus = Corpus.read(shutil.copytree(simulated, tmp_path / "corpus"))
    first, second, *others = corpus.utterances
    silent = Utterance(emg=first.emg, mode="silent", text="nobody else says this")
    with pytest.raises(CorpusError, match="or a target"):
        extract(replace(corpus, utterances=[silent, second]), tmp_path, causal=False)
    replace(corpus, utterances=[msgspec.structs.replace(silent, target=second.audio), second, *others]).write()
    features = extract(Corpus.read(corpus.folder), tmp_path, causal=False)
    own, voiced = map(features.load, features.utterances[:2])
    assert own.silent
    assert len(own.mel) == len(own.phones) == features.utterances[0].target_frames
    np.testing.assert_array_equal(own.mel[: len(voiced.mel)], voiced.mel)


def test_the_causal_recipe_gives_a_model_that_streams(simulated, tmp_path):
    succeeds(main, "fit", simulated, "-o", tmp_path, "--recipe", "filter-bank-causal", "--epochs", 1)
    assert emg2speech_export.load(tmp_path / "best.pt").latency_seconds


@pytest.mark.parametrize("has_bf16", [False, True])
def test_only_a_processor_with_bf16_trains_in_it(has_bf16, days, tmp_path, monkeypatch):
    monkeypatch.setattr(precision, "host", lambda: SimpleNamespace(has_bf16=has_bf16))
    recipe = msgspec.structs.replace(load_recipe(str(days / "tiny.toml")), epochs=1, linear_epochs=1)
    kinds = set()

    def note(module, _, output):
        if isinstance(module, torch.nn.Linear):
            kinds.add(output.dtype)

    with torch.nn.modules.module.register_module_forward_hook(note):
        trainer.fit(open_corpora([days / "tuesday"]), recipe, tmp_path, log=lambda _: None)
    assert torch.float32 in kinds
    assert (torch.bfloat16 in kinds) == has_bf16


def test_a_word_that_lacks_its_apostrophe_is_still_known():
    words = targets.plain_words("We dont say 'Couldnt' or zorp's", targets.english())
    assert words == ["we", "don't", "say", "couldn't", "or", "zorp's"]
