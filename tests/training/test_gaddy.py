"""Gaddy and Klein's data set, with the odd rows and stray files that his own reader lets pass."""

import json
import shutil

import msgspec
import numpy as np
import pytest
import soundfile

from emg2speech import cli
from emg2speech_export.checkpoints.recognize import load_checkpoint
from emg2speech_training.cli import main
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.detect import open_corpus
from emg2speech_training.corpora.pool import open_corpora
from emg2speech_training.errors import CorpusError
from emg2speech_training.mel.features import extract
from emg2speech_training.mel.task import MelTask
from emg2speech_training.recipes import load_recipe
from tests.support import fails, small_checkpoint, succeeds

VOICED = "emg_data/voiced_parallel_data/5-4"
SILENT = "emg_data/silent_parallel_data/5-4_silent"
TINY = "epochs = 1\n[model]\nwidth = 16\nlayers = 1\nmlp_width = 16"


def write_info(path, number, text):
    path.write_text(json.dumps({"book": "b", "sentence_index": number, "text": text, "chunks": []}))


def published(simulated, folder, sentences):
    """Each sentence is voiced, and sentence 2 is silent too."""
    for name in (VOICED, SILENT, "text_alignments/5-4"):
        (folder / name).mkdir(parents=True)
    row = Corpus.read(simulated).utterances[0]
    for part, number in [*((VOICED, number) for number in range(sentences)), (SILENT, 2)]:
        shutil.copy(simulated / row.emg, folder / part / f"{number}_emg.npy")
        shutil.copy(simulated / row.audio, folder / part / f"{number}_audio_clean.flac")
        shutil.copy(simulated / row.alignment, folder / f"text_alignments/5-4/5-4_{number}_audio.TextGrid")
        write_info(folder / part / f"{number}_info.json", number, row.text)
    (folder / "testset_largedev.json").write_text('{"dev": [["b", 0]], "test": [["b", 1]]}')
    return folder


@pytest.fixture
def folder(simulated, tmp_path):
    return published(simulated, tmp_path / "gaddy", 5)


def test_largedev_is_taken_unless_another_is_named(folder):
    other = folder / "testset_origdev.json"
    other.write_text('{"dev": [], "test": [["b", 1]]}')
    assert open_corpus(folder).utterances[0].split == "validation"
    assert open_corpus(folder, other).utterances[0].split == "train"
    (folder / "testset_largedev.json").rename(folder / "testset_mine.json")
    with pytest.raises(CorpusError, match="--split-file"):
        open_corpus(folder)


def test_buttons_notes_and_macos_files_are_no_recordings(folder, tmp_path):
    for path in [*folder.glob("emg_data/*/*/*"), folder / "testset_largedev.json"]:
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7Mac OS X")
    np.save(folder / SILENT / "2_button.npy", np.zeros(2000, bool))
    (folder / SILENT / "notes.txt").write_text("The chin electrode came loose.")
    assert len(open_corpus(folder).utterances) == 6
    succeeds(cli.main, "synth", folder / SILENT, "-o", tmp_path / "speech", "--model", "demo")
    assert [path.name for path in (tmp_path / "speech").iterdir()] == ["2_emg.wav"]


def test_training_rows_with_no_words_are_skipped(folder, caplog):
    for number in (1, 3):
        write_info(folder / VOICED / f"{number}_info.json", number, "* * *")
    assert [row.sentence for row in open_corpus(folder).utterances] == ["b 0", "b 1", "b 2", "b 4", "b 2"]
    assert "no words in their text: 1" in caplog.text


@pytest.mark.parametrize("is_pooled", [False, True])
def test_emg_and_audio_are_cut_to_the_shorter(is_pooled, folder, simulated, tmp_path, caplog):
    folders = [folder, simulated] if is_pooled else [folder]
    whole = extract(open_corpora(folders), tmp_path / "cache", causal=False)
    expected = whole.load(whole.utterances[0])
    np.save(folder / VOICED / "3_emg.npy", np.load(folder / VOICED / "3_emg.npy")[:1000])
    samples, rate_hz = soundfile.read(folder / VOICED / "4_audio_clean.flac")
    soundfile.write(folder / VOICED / "4_audio_clean.flac", samples[:rate_hz], rate_hz)
    features = extract(open_corpora(folders), tmp_path / "cache", causal=False)
    assert "cut to the shorter: 2" in caplog.text
    for stored in features.utterances[2:4]:
        example = features.load(stored)
        assert len(example.emg) == len(example.mel) == 84  # His count for a second.
        np.testing.assert_allclose(example.mel[:80], expected.mel[:80], atol=1e-3)
        np.testing.assert_array_equal(example.phones, expected.phones[:84])


def test_odd_rows_are_counted_and_the_rest_train(simulated, tmp_path, caplog):
    folder = published(simulated, tmp_path / "gaddy", 80)
    soundfile.write(folder / VOICED / "2_audio_clean.flac", np.zeros(40000), 22050)  # Its silent twin goes too.
    np.save(folder / VOICED / "10_emg.npy", np.zeros((0, 8)))  # Its neighbours stay.
    np.save(folder / VOICED / "20_emg.npy", np.load(folder / VOICED / "20_emg.npy") / 1000)
    (tmp_path / "tiny.toml").write_text(TINY)
    fit = ["fit", folder, "--recipe", tmp_path / "tiny.toml", "-o"]
    assert "75 training and 1 validation" in succeeds(main, *fit, tmp_path / "run").stderr
    assert "Skipped 4 of 81 rows" in caplog.text
    assert "2_emg.npy: its audio is silent" in caplog.text

    for number in range(30, 35):
        (folder / VOICED / f"{number}_audio_clean.flac").unlink()
    fails(main, *fit, tmp_path / "other", saying="too many to skip")


@pytest.mark.parametrize("name", ["cs-ets", "cgs-ets"])
def test_the_papers_recipes_scale_the_mel_as_his_training_does(name, data, folder, tmp_path):
    his = load_checkpoint(data / "reference/gaddy/model.pt")[0].encoder.mel_std.item()
    recipe = msgspec.structs.replace(load_recipe(name), model=small_checkpoint().encoder.config)

    def mel_std(recipe):
        return MelTask(open_corpus(folder), recipe, None, tmp_path, None).checkpoint.encoder.mel_std.item()

    assert mel_std(recipe) == pytest.approx(his, abs=1e-3)
    assert 1 < mel_std(msgspec.structs.replace(recipe, mel_std="corpus")) < 4
