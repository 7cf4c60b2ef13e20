"""Gowda's and SoniSpeech's data sets, and textlesslib's k-means, as their authors publish them."""

import json
import pickle
import tracemalloc
from collections import Counter

import numpy as np
import pytest
import soundfile
import torch

from emg2speech.bundles import Clusters
from emg2speech.preprocessing import EchoDifferences
from emg2speech_export import cli as export
from emg2speech_export import load
from emg2speech_export.checkpoints.kmeans import read_centres
from emg2speech_export.checkpoints.recognize import load_encoder
from emg2speech_export.errors import CheckpointError
from emg2speech_export.language.dictionaries import PHONES, english
from emg2speech_training.cli import main
from emg2speech_training.corpora.detect import open_corpus
from emg2speech_training.ctc.speech_units import Speech
from emg2speech_training.ctc.spelling import by_rule, phones_of
from emg2speech_training.ctc.task import CtcTask
from emg2speech_training.errors import CorpusError, TrainingError
from emg2speech_training.recipes import load_recipe
from emg2speech_training.simulator import articulators, glasses
from tests.published import write_kmeans
from tests.support import fails, succeeds

SPEECH_MODEL = "facebook/wav2vec2-base-960h"


def write_gowda(folder, signals, *, als=False, protocol=4):
    count = len(signals)
    units = [list(range(1 + index % 5)) for index in range(count)]
    (folder / "DATA.pkl").write_bytes(pickle.dumps(signals, protocol))
    (folder / "textLABELS.pkl").write_bytes(pickle.dumps([f"dont say {index}" for index in range(count)]))
    if als:
        np.save(folder / "HuBERTLABELS.npy", np.array(units, object))
        np.save(folder / "dataSplit.npy", np.random.default_rng(0).permutation(count)[: round(count / 9.95)])
    else:
        (folder / "HuBERTLABELS.pkl").write_bytes(pickle.dumps(units))


def noise(count, samples):
    return list(np.random.default_rng(0).standard_normal((count, 31, samples)))


def test_both_corpora_have_the_authors_splits(tmp_path):
    write_gowda(tmp_path, noise(597, 2), als=True)
    corpus = open_corpus(tmp_path)
    splits = [row.split for row in corpus.utterances]
    assert {splits[index] for index in np.load(tmp_path / "dataSplit.npy")} == {"test"}
    assert [split for split in splits if split != "test"] == ["train"] * 500 + ["validation"] * 37
    assert corpus.units[corpus.utterances[7].emg].tolist() == [0, 1, 2]
    np.save(tmp_path / "HuBERTLABELS.npy", np.array([print, []], object))
    with pytest.raises(CorpusError, match=r"HuBERTLABELS\.npy: .* could run code"):
        open_corpus(tmp_path)

    (tmp_path / "dataSplit.npy").unlink()
    write_gowda(tmp_path, noise(1, 2) * 9660)
    splits = [row.split for row in open_corpus(tmp_path).utterances]
    assert splits == ["train"] * 8500 + ["validation"] * 760 + ["test"] * 400


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize("as_array", [False, True])
def test_the_recordings_are_mapped_and_never_loaded(tmp_path, protocol, as_array):
    large = noise(12, 5000)
    signals = [*large, large[0][:, :9], np.asfortranarray(large[1]), large[2].astype(">f4"), large[3][:, ::2]]
    write_gowda(tmp_path, np.fromiter(signals, object) if as_array else signals, protocol=protocol)
    tracemalloc.start()
    corpus = open_corpus(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large[0].nbytes / 2
    for row, signal in zip(corpus.utterances, signals, strict=True):
        corpus.load(row).samples[:] = 0
        np.testing.assert_array_equal(corpus.load(row).samples, signal)


def test_a_damaged_or_hostile_pickle_of_recordings_is_refused(tmp_path):
    signals = noise(2, 500)
    write_gowda(tmp_path, signals)
    for content, message in (
        (pickle.dumps(signals)[:-5000], "ends too soon"),
        (pickle.dumps([*signals, print]), "could run code"),
        (pickle.dumps(["a", "b"]), "must be a NumPy array"),
        (pickle.dumps(signals[:1]), "1 recordings, 2 texts"),
    ):
        (tmp_path / "DATA.pkl").write_bytes(content)
        with pytest.raises(CorpusError, match=message):
            open_corpus(tmp_path)


def test_the_als_recipe_frames_and_batches_as_its_authors_do(published, tmp_path):
    write_gowda(tmp_path, [*noise(1, 30_044), *noise(89, 1500)], als=True)
    recipe = load_recipe("tds-als")
    assert (recipe.optimizer, recipe.betas, recipe.epochs) == ("adamw", (0.9, 0.98), 100)
    task = CtcTask(open_corpus(tmp_path), recipe, published / "tds/model.pt", tmp_path / "run", None)
    rng = np.random.default_rng(0)
    batch = task.batch(task.training[:1], None, rng, torch.device("cpu"))
    assert batch.frames.tolist() == [199]
    assert len(batch.labels["phones"][0]) > 6
    shards = task.shards(task.training, recipe.batch_frames // recipe.shards, rng)
    assert {len(shard) * recipe.shards for shard in shards[:-1]} == {32}


def phones(text, *language):
    return " ".join(PHONES[index] for index in phones_of(text, *language)[1:-1])


def test_every_english_word_is_pronounced():
    assert phones("Hi, I'm") == phones("hi im") == phones("'hi' I\N{RIGHT SINGLE QUOTATION MARK}m") == "HH AY AY M"
    assert phones("dont wouldve youre") == phones("don't would've you're")
    assert phones("wellkept 20") == phones("well kept") + " T W EH N T IY"
    assert not len(phones_of("你好"))
    assert not len(phones_of("guten Tag", "de"))


def test_the_rules_agree_with_the_dictionary():
    words = [
        "button",
        "church",
        "judge",
        "thing",
        "vision",
        "boy",
        "house",
        "bird",
        "butter",
        "roaring",
        "hurry",
        "yellow",
        "the",
        "book",
        "food",
        "cat",
    ]
    assert [by_rule(word) for word in words] == [
        tuple(phone.rstrip("012") for phone in english()[word][0]) for word in words
    ]


@pytest.mark.parametrize("aligned", [False, True])
def test_a_kmeans_is_read_without_running_it(tmp_path, aligned):
    centres = np.random.default_rng(0).standard_normal((100, 768), np.float32)
    path = tmp_path / "km.bin"
    write_kmeans(path, centres, aligned=aligned)
    np.testing.assert_array_equal(read_centres(path), centres)
    for content, message in ((path.read_bytes()[:90_000], "not a fitted"), (pickle.dumps(print), "could run code")):
        path.write_bytes(content)
        with pytest.raises(CheckpointError, match=message):
            read_centres(path)


def test_with_the_kmeans_ones_own_corpus_pairs_with_tacotron(published, tmp_path):
    texts = ["Pass the salt, and open a window.", "We are home for the night."]
    for index, signal in enumerate(noise(2, 20_000)):
        np.save(tmp_path / f"{index}.npy", signal)
    (tmp_path / "corpus.json").write_text('{"sample_rate_hz": 5000}')
    (tmp_path / "utterances.csv").write_text("emg;text\n" + "".join(f"{i}.npy;{t}\n" for i, t in enumerate(texts)))
    speech = Speech(Clusters(speech_model=SPEECH_MODEL), tmp_path / "run/features")
    centres = speech.centres(texts)
    with pytest.raises(TrainingError, match="were not fitted to layer 6"):
        speech.require_fit(np.roll(centres, 1, axis=1), texts, "km.bin")
    write_kmeans(tmp_path / "km.bin", centres)

    recipe = tmp_path / "recipe.toml"
    fit = ["fit", tmp_path, "-o", tmp_path / "run", "--recipe", recipe, "--init", published / "tds/model.pt"]
    settings = f"base = 'tds'\nepochs = 1\nclusters.speech_model = '{SPEECH_MODEL}'\n"
    recipe.write_text(settings)
    fails(main, *fit, saying="Set the recipe's kmeans")
    recipe.write_text(f"{settings}kmeans = '{tmp_path / 'km.bin'}'")
    succeeds(main, *fit)
    best = tmp_path / "run/best.pt"
    np.testing.assert_array_equal(load_encoder(best)[0].extras["centres"], centres)
    assert len(load(best, unit_decoder=published / "tacotron2/checkpoint.pt").spectrogram(tmp_path / "0.npy"))


@pytest.fixture
def sonispeech(tmp_path):
    """Two of the zips, each in its own folder. The sound between utterances is zeroed."""
    rng = np.random.default_rng(0)
    sessions = {"01": ["voiced_train/session_001", "silent_eval/session_001"], "02": ["silent_train/session_002"]}
    sessions["02"].append("silent_train/session_141")
    for part, names in sessions.items():
        for name in names:
            folder = tmp_path / f"SoniSpeech_{part}_of_09/SoniSpeech_{name}"
            folder.mkdir(parents=True)
            sound = glasses.record(rng.random((400, len(articulators.NAMES))), None, rng)
            sound[:20_030] = sound[90_000:110_000] = 0
            soundfile.write(folder / "audio.wav", sound, 100_000, "PCM_16")
            said = {"a": (0.2, 0.9, f"Hi, {name[:6]} {name[7:11]}!"), "b": (1.1, 1.9, "Don\u2019t.")}
            entries = {key: dict(zip(("start", "end", "transcript"), each, strict=True)) for key, each in said.items()}
            (folder / "transcript.json").write_text(json.dumps(entries))
    signals = tmp_path / "SoniSpeech_01_of_09/echo_profiles/tx_signals"
    signals.mkdir(parents=True)
    for hz, chirp in zip((18_000, 29_000), EchoDifferences().played(100_000), strict=True):
        soundfile.write(signals / f"fmcw{hz}_b10000_l500_100k.wav", -0.5 * chirp, 100_000, "PCM_16")
    return tmp_path


def test_sonispeechs_own_layout_trains_and_is_evaluated(sonispeech):
    corpus = open_corpus(sonispeech)
    counts = Counter((row.mode, row.split) for row in corpus.utterances)
    assert counts == {("voiced", "train"): 2, ("silent", "train"): 2, ("silent", "test"): 2}
    assert [len(corpus.load(row).samples) for row in corpus.utterances[:2]] == [70_000, 80_000]
    recipe = sonispeech / "recipe.toml"
    recipe.write_text("base = 'sonispeech'\nepochs = 1\n[model]\nwidths = [4]\nblocks = [1]\ngroups = 2")
    assert load_recipe(str(recipe)).optimizer == "adam"
    succeeds(main, "fit", sonispeech, "-o", sonispeech / "run", "--recipe", recipe)
    bundle = sonispeech / "bundle"
    assert len(succeeds(export.main, sonispeech / "run/best.pt", "-o", bundle).output) < 2000
    step = load_encoder(sonispeech / "run/best.pt")[0].preprocessing.framing
    np.testing.assert_allclose(step.chirps, -0.5 * EchoDifferences().played(100_000), atol=1e-4)
    succeeds(main, "evaluate", bundle, sonispeech, "-o", sonispeech / "report")
    assert "SoniSpeech_silent_eval/session_001/b" in (sonispeech / "report/report.html").read_text()


def test_what_sonispeechs_folder_lacks_is_named(sonispeech):
    fit = ["fit", sonispeech / "SoniSpeech_02_of_09", "-o", sonispeech / "run", "--recipe", "sonispeech"]
    fails(main, *fit, saying="first zip")
    (fit[1] / "SoniSpeech_silent_train/session_002/transcript.json").write_text('{"a": {"start": 1}}')
    fails(main, *fit, saying="session_002: Object missing required field `end`")
