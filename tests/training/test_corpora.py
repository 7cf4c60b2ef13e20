"""A corpus's table and rows: as people save them, and with the mistakes that people make."""

import itertools
import re
import runpy
import shutil
import sys

import numpy as np
import pytest
import soundfile

from emg2speech_training.cli import main
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.textgrids import Phone, read_phones, write_phones
from emg2speech_training.errors import CorpusError
from emg2speech_training.mel.features import extract
from tests.sdk.test_formats import table
from tests.sdk.test_proof import MUSCLES, SHUFFLED
from tests.support import ROOT, fails


def rows_of(table, folder):
    (folder / "corpus.json").write_text('{"sample_rate_hz": 600}')
    (folder / "utterances.csv").write_text(table, encoding="utf-8", newline="")
    return Corpus.read(folder).utterances


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('emg,text\na.npy,"So be it\nb.npy,Yes\nc.npy,No\n', "line 2: a quote"),
        ('emg,text\na.npy,Yes\nb.npy,"So be it\n', "line 3: a quote"),
        ('emg,text\na.npy,"So be it\nb.npy,Yes\nc.npy,Six foot two"\n', "line 2: a quote"),
        ("emg,text\na.npy,Yes\nb.npy,Well, no\n", "line 3: it has 3 cells, but the header has 2"),
        ("emg,text,sentence\na.npy,Yes,\nb.npy,Well, no,\n", "line 3: it has 4 cells, but the header has 3"),
        ("emg,text,set\na.npy,Yes,train\nb.npy,No,test\n", "'set'.* no column named split"),
        ("emg,text,is_test\na.npy,Yes,0\nb.npy,No,1\n", "'is_test'.* no column named split"),
        ("emg,text,split,kind\na.npy,Yes,train,Silent\n", "'kind'.* rename it to mode"),
        ("emg,text,split,textgrid\na.npy,Yes,train,a.TextGrid\n", "'textgrid'.* rename it to alignment"),
        ("emg,text,split,sentences\na.npy,Yes,train,7\n", "'sentences'.* rename it to sentence"),
        ("emg,text,split,split\na.npy,Yes,test,train\n", "two columns named 'split'"),
        ("emg,text,split\na.npy,Yes,test\n./a.npy,Yes,train\n", "line 3: ./a.npy is also on line 2"),
        ("emg,audio,split\na.npy,a.wav,test\nb.npy,a.wav,train\n", "line 3: a.wav is also on line 2"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(tmp_path, table, message):
    with pytest.raises(CorpusError, match=message):
        rows_of(table, tmp_path)


@pytest.mark.parametrize(
    ("table", "texts"),
    [
        ('emg,text\na.npy,"Well, ""no"""\n', ['Well, "no"']),
        ('emg,text\na.npy,Six foot two"\nb.npy,Yes\n', ['Six foot two"', "Yes"]),
        (",emg,text\n0,a.npy,Yes\n", ["Yes"]),
        ('emg,text\na.npy,"Two lines\nof text, too"\nb.npy,Yes\n', ["Two lines\nof text, too", "Yes"]),
        ('emg, text, split\na.npy, "Well, no" , train\n', ["Well, no"]),
        ("emg,text\na.npy,Yes,,\nb.npy,No,,\n", ["Yes", "No"]),
        ("emg,text,,\na.npy,Yes,,\nb.npy,No\n", ["Yes", "No"]),
        ("emg,audio,mode,text\na.npy,a.wav,voiced,Yes\nb.npy,a.wav,silent,Yes\n", ["Yes", "Yes"]),
    ],
)
def test_a_table_that_is_only_unusual_is_read(tmp_path, table, texts):
    assert [row.text for row in rows_of(table, tmp_path)] == texts


def test_broken_audio_and_alignments_are_named(simulated, tmp_path):
    corpus = shutil.copytree(simulated, tmp_path / "corpus")
    samples, rate_hz = soundfile.read(corpus / "00001.flac")
    samples[100] = np.nan
    soundfile.write(corpus / "00001.flac", samples, rate_hz, "FLOAT", format="WAV")
    samples, rate_hz = soundfile.read(corpus / "00002.flac")
    soundfile.write(corpus / "00002.flac", 0 * samples, rate_hz)
    write_phones(corpus / "00003.TextGrid", [Phone(0, 0.2, "a")])
    write_phones(corpus / "00004.TextGrid", [Phone(0, 60, "a")])
    with pytest.raises(CorpusError) as refusal:
        extract(Corpus.read(corpus), tmp_path / "cache", causal=False)
    assert refusal.match("00001.npy: its audio has NaN.*00002.npy: its audio is silent")
    assert refusal.match("00003.npy: its TextGrid lasts 0.20 s.*00004.npy: its TextGrid lasts 60.00 s")


@pytest.mark.parametrize(
    "recipe", ['base = "small"', 'base = "tds-small"\n[preprocessing]\nfilters = [{step = "high_pass"}]']
)
def test_a_row_in_another_unit_is_named(simulated, tmp_path, recipe):
    corpus = shutil.copytree(simulated, tmp_path / "corpus")
    np.save(corpus / "00002.npy", 1000.0 * np.load(corpus / "00002.npy"))
    np.save(corpus / "00004.npy", 0.001 * np.load(corpus / "00004.npy"))
    (tmp_path / "recipe.toml").write_text(recipe)
    for message in ("00002.npy: its level is", "00004.npy: its level is"):
        fails(main, "fit", corpus, "-o", tmp_path / "run", "--recipe", tmp_path / "recipe.toml", saying=message)


@pytest.mark.parametrize(
    "resave",
    [
        lambda rows: "\ufeff" + "\r\n".join(",".join(row) for row in rows),
        lambda rows: "My corpus;;\n\n" + "\n;;;\n".join(";".join(row) for row in rows),
        lambda rows: "\n".join("\t".join([*row, "notes"]) for row in rows),
        lambda rows: "\n".join(", ".join(c if "." in c or " " in c else c.upper() for c in row) for row in rows),
    ],
)
def test_a_table_as_spreadsheets_save_it(tmp_path, resave):
    rows = [["emg", "audio", "mode", "split", "text"], ["a.npy", "a.flac", "voiced", "test", "So be it"]]
    (row,) = rows_of(resave(rows), tmp_path)
    assert [row.emg, row.audio, row.mode, row.split, row.text] == rows[1]


def test_every_bad_row_is_named_before_training(simulated, tmp_path):
    corpus = shutil.copytree(simulated, tmp_path / "corpus")
    (corpus / "00002.flac").unlink()
    np.save(corpus / "00003.npy", np.load(corpus / "00003.npy")[:, :5])
    np.save(corpus / "00004.npy", np.load(corpus / "00004.npy")[::2])
    (corpus / "00005.TextGrid").write_text("nonsense")
    shutil.copy(corpus / "00006.npy", corpus / "silent.npy")
    with (corpus / "utterances.csv").open("a") as table:
        table.write("silent.npy,,,silent,train,Never said aloud\n")
    for message in ("00002.flac", "5 channels", "check the rate", "00005.npy", "needs a voiced row"):
        fails(main, "fit", corpus, "-o", tmp_path / "run", saying=message)
    fails(main, "fit", tmp_path, "-o", tmp_path / "run", saying="corpus.json")
    assert not list(tmp_path.glob("run/*.pt"))


def test_test_rows_are_never_read_and_dead_channels_are_remembered(simulated, tmp_path):
    corpus = shutil.copytree(simulated, tmp_path / "corpus")
    with (corpus / "utterances.csv").open("a") as table:
        table.write("absent.npy,absent.flac,,voiced,test,Held out\n")
    assert extract(Corpus.read(corpus), tmp_path / "cache", causal=False).input.unreliable_channels == ()
    np.save(corpus / "00002.npy", np.load(corpus / "00002.npy") * (np.arange(8) != 3))
    features = extract(Corpus.read(corpus), tmp_path / "cache", causal=False)
    assert (len(features.utterances), features.input.unreliable_channels) == (6, (3,))
    assert len(list((tmp_path / "cache").iterdir())) == 7


def test_a_damaged_feature_cache_is_made_again(simulated, tmp_path):
    features = extract(Corpus.read(simulated), tmp_path, causal=False)
    expected = [features.load(stored).emg for stored in features.utterances]
    cut, garbled = (stored.path for stored in features.utterances[:2])
    cut.write_bytes(cut.read_bytes()[:1000])
    content = garbled.read_bytes()
    garbled.write_bytes(content[:5000] + bytes(100) + content[5100:])
    features = extract(Corpus.read(simulated), tmp_path, causal=False)
    np.testing.assert_equal([features.load(stored).emg for stored in features.utterances], expected)


def as_named_tables(corpus, orders):
    """Row by row, with the channels in each of `orders` in turn."""
    rows = Corpus.read(corpus).utterances
    text = (corpus / "utterances.csv").read_text()
    for row, order in zip(rows, itertools.cycle(orders)):
        names = [f"{MUSCLES[index]} (uV)" for index in order]
        (corpus / row.emg).with_suffix(".csv").write_text(table(np.load(corpus / row.emg)[:, order], names))
    (corpus / "utterances.csv").write_text(text.replace(".npy", ".csv"))
    (corpus / "corpus.json").write_text('{"sample_rate_hz": 1000}')
    return Corpus.read(corpus)


def test_training_matches_channels_by_name_and_keeps_a_fingerprint(simulated, tmp_path):
    clean = extract(Corpus.read(simulated), tmp_path / "a", causal=True)
    named = as_named_tables(shutil.copytree(simulated, tmp_path / "named"), [list(range(8)), SHUFFLED])
    found = extract(named, tmp_path / "b", causal=True)
    assert found.input.fingerprint == clean.input.fingerprint is not None
    assert (found.input.channel_names[0], found.input.microvolts_per_unit) == ("chin (uV)", 1)

    other_day = as_named_tables(shutil.copytree(simulated, tmp_path / "other"), [SHUFFLED])
    tuned = extract(other_day, tmp_path / "c", causal=True, initial=found.input)
    for features in (found, tuned):
        for ours, theirs in zip(features.utterances, clean.utterances, strict=True):
            np.testing.assert_array_equal(features.load(ours).emg, clean.load(theirs).emg)


def test_a_row_with_some_channels_in_another_unit_is_named(simulated, tmp_path):
    corpus = shutil.copytree(simulated, tmp_path / "corpus")
    np.save(corpus / "00002.npy", np.load(corpus / "00002.npy") * np.array([1, 1e3, 1, 1e3, 1, 1, 1, 1]))
    with pytest.raises(CorpusError, match=r"00002\.npy: some of its channels"):
        extract(Corpus.read(corpus), tmp_path / "cache", causal=True)


def test_a_tier_of_phones_in_any_letter_case(tmp_path):
    write_phones(tmp_path / "a.TextGrid", [Phone(0, 1, "AH")])
    (tmp_path / "a.TextGrid").write_text((tmp_path / "a.TextGrid").read_text().replace('"phones"', '"Phones"'))
    assert read_phones(tmp_path / "a.TextGrid") == [Phone(0, 1, "AH")]


def test_the_example_that_converts_emg_uka(tmp_path, monkeypatch):
    emg = np.arange(7 * 700, dtype="<i2").reshape(-1, 7)
    audio = np.random.default_rng(0).integers(-9999, 9999, (20_000, 2), np.int16)
    files = {f"Subsets/{name}": "emg_002-101: \n" for name in ("train.silent", "test.silent", "test.audible")} | {
        "Subsets/train.audible": "emg_002-001: emg_002-001-0100\nemg_002-101: emg_002-101-0007\n",
        "offset/002/101/offset_002_101_0007.txt": "3000 19000\n50 650\n",
        "Transcripts/002/101/transcript_002_101_0007.txt": "OH\n",
        "Alignments/002/101/phones_002_101_0007.txt": "0 49 SIL\n50 99 OW\n",
        "emg/002/101/e07_002_101_0007.adc": "",
        "audio/002/101/a_002_101_0007.wav": "",
    }
    monkeypatch.chdir(tmp_path)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    emg.tofile("emg/002/101/e07_002_101_0007.adc")
    soundfile.write("audio/002/101/a_002_101_0007.wav", audio, 16000)
    monkeypatch.setattr(sys, "argv", ["emg_uka.py", ".", "002-101"])
    runpy.run_path(str(ROOT / "examples/emg_uka.py"))
    corpus = Corpus.read(tmp_path / "002-101")
    (row,) = corpus.utterances
    assert (row.text, corpus.phones(row)) == ("OH", [Phone(0, 0.5, "sil"), Phone(0.5, 1, "OW")])
    np.testing.assert_array_equal(corpus.load(row).samples, emg[50:650, :6])
    np.testing.assert_array_equal(soundfile.read(corpus.folder / row.audio, dtype="int16")[0], audio[3000:19000, 0])


def test_the_manuals_example_of_a_corpus(tmp_path):
    page = (ROOT / "docs/training.md").read_text("utf-8")
    for name, kind in (("corpus.json", "json"), ("utterances.csv", "csv")):
        (tmp_path / name).write_text(re.search(rf"```{kind}\n(.*?)```", page, re.DOTALL)[1])
    corpus = Corpus.read(tmp_path)
    assert corpus.voiced_twin(corpus.utterances[1]) == corpus.utterances[0]
