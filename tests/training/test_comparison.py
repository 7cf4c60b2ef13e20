"""`evaluate` across bundles and corpora, and NISQA."""

import json
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import requests
import torch
from torchmetrics.functional.audio import nisqa

from emg2speech import Audio, Synthesizer
from emg2speech_training.cli import main
from emg2speech_training.evaluation.intervals import paired_p_value
from emg2speech_training.evaluation.nisqa import Nisqa
from tests.support import ROOT, fails, succeeds

UNTRAINED = ROOT / "tests/stored/bundle-1"
# The published network's sizes. Its weights are not to be had without a download, so these are random.
NISQA_SETTINGS = {
    "ms_fmax": 20000,
    "ms_n_fft": 4096,
    "ms_hop_length": 0.01,
    "ms_win_length": 0.02,
    "ms_n_mels": 48,
    "ms_seg_length": 15,
    "ms_seg_hop_length": 4,
    "ms_max_segments": 1300,
    "cnn_c_out_1": 16,
    "cnn_c_out_2": 32,
    "cnn_c_out_3": 64,
    "cnn_kernel_size": (3, 3),
    "cnn_dropout": 0.2,
    "cnn_pool_1": [24, 7],
    "cnn_pool_2": [12, 5],
    "cnn_pool_3": [6, 3],
    "td_sa_d_model": 64,
    "td_sa_nhead": 1,
    "td_sa_num_layers": 2,
    "td_sa_h": 64,
    "td_sa_dropout": 0.1,
    "pool_att_h": 128,
    "pool_att_dropout": 0,
}


@pytest.fixture(autouse=True)
def downloads(tmp_path, monkeypatch):
    """What torchmetrics asks for. It gets an error page, and no connection is opened."""
    asked = []

    def get(url):
        asked.append(url)
        return SimpleNamespace(content=b"<html>Forbidden</html>")

    monkeypatch.setattr(nisqa, "requests", SimpleNamespace(get=get))
    monkeypatch.setattr(nisqa, "NISQA_DIR", str(tmp_path))
    nisqa._load_nisqa_model.cache_clear()
    return asked


def day(simulated, folder, texts, mode="voiced"):
    """A corpus of test rows, from each recording's number and its text."""
    shutil.copytree(simulated, folder)
    rows = [f"0000{number}.npy,0000{number}.flac,{mode},test,{text}" for number, text in texts.items()]
    (folder / "utterances.csv").write_text("\n".join(["emg,audio,mode,split,text", *rows]))
    return folder


def test_repeats_of_a_sentence_are_one_pair():
    worse = [(errors, 10) for errors in range(1, 7)]
    perfect = [(0, 10)] * 6
    exact = 2 / 2**6  # All six signs agree.
    assert paired_p_value(worse, perfect, [*"abcdef"]) == pytest.approx(exact)
    assert paired_p_value(worse * 20, perfect * 20, [*"abcdef"] * 20) == pytest.approx(exact)
    assert paired_p_value(worse, perfect, [*"aaaaaa"]) == 1
    assert paired_p_value(worse, worse, [*"abcdef"]) == 1


def test_a_row_that_one_bundle_has_no_value_for_is_left_out_of_both():
    ours = [(score + 1.0, 1) for score in range(6)]
    theirs = [(score / 2, 1) for score in range(6)]
    assert paired_p_value([*ours, (0, 0)], [*theirs, (99, 1)], [*"abcdeff"]) == pytest.approx(2 / 2**6)
    assert np.isnan(paired_p_value([(0, 0)], [(1, 1)], ["a"]))


def test_corpora_are_measured_each_and_pooled(simulated, tmp_path, downloads):
    monday = day(simulated, tmp_path / "monday", {1: "One", 2: "Two"})
    tuesday = day(simulated, tmp_path / "tuesday", {3: "Three", 1: "ONE."})
    shown = succeeds(
        main, "evaluate", "demo", UNTRAINED, monday, tuesday, "-o", tmp_path, "--recognizer", "none"
    ).stdout
    assert "4 voiced test rows of monday, tuesday" in shown
    assert "- tuesday" in shown
    assert "p = 0.250" in shown
    demo, untrained = json.loads((tmp_path / "results.json").read_text())["evaluations"]
    scores = [row["scores"]["unaligned"]["stoi"] for row in demo["rows"]]
    assert demo["scores"]["unaligned"]["stoi"]["mean"] == pytest.approx(np.mean(scores))
    assert demo["corpora"]["tuesday"]["scores"]["unaligned"]["stoi"]["mean"] == pytest.approx(np.mean(scores[2:]))
    assert untrained["p_values"]["stoi_unaligned"] == pytest.approx(2 / 2**3)  # Three sentences, in four rows.
    assert demo["p_values"] == {}
    assert (tmp_path / "report.html").read_text().count("<audio") == 12
    assert not downloads


def test_corpora_that_do_not_pool_are_refused(simulated, tmp_path):
    monday = day(simulated, tmp_path / "monday", {1: "One"})
    tuesday = day(simulated, tmp_path / "tuesday", {1: "One"}, "silent")
    fails(main, "evaluate", "demo", monday, monday, saying="named twice")
    fails(main, "evaluate", "demo", monday, tuesday, saying="tuesday has no voiced rows")
    (tuesday / "corpus.json").write_text('{"sample_rate_hz": 1000, "language": "de"}')
    fails(main, "evaluate", "demo", monday, tuesday, saying="different languages: de, en")


@pytest.mark.filterwarnings("ignore:n_fft")
def test_nisqa_scores_the_speech_as_it_is_made(simulated, tmp_path, downloads):
    torch.manual_seed(0)
    weights = {"args": NISQA_SETTINGS, "model_state_dict": nisqa._NISQADIM(NISQA_SETTINGS).state_dict()}
    torch.save(weights, tmp_path / "nisqa.tar")
    corpus = day(simulated, tmp_path / "corpus", {1: "One"})
    shown = succeeds(main, "evaluate", "demo", corpus, "-o", tmp_path, "--recognizer", "none", "--nisqa").stdout
    assert "NISQA-MOS, recorded" in shown
    scores = json.loads((tmp_path / "results.json").read_text())["evaluations"][0]["scores"]
    speech = Synthesizer("demo").synthesize(corpus / "00001.npy")
    overall = nisqa.non_intrusive_speech_quality_assessment(torch.from_numpy(speech.samples), 22050)[0]
    assert scores["spoken"]["nisqa"]["mean"] == pytest.approx(overall.item(), abs=1e-4)
    assert scores["recorded"]["nisqa"]["mean"] != pytest.approx(overall.item(), abs=1e-3)
    assert np.isnan(Nisqa().score(Audio(speech.samples[:2500], 22050)))
    assert not downloads


def test_nisqa_without_its_weights_or_its_extra_says_what_to_do(simulated, tmp_path, downloads, monkeypatch):
    arguments = ["evaluate", "demo", simulated, "--split", "train", "-o", tmp_path, "--nisqa"]
    fails(main, *arguments, saying="is not NISQA's weights")
    assert len(downloads) == 1

    def refuse(url):
        raise requests.ConnectionError("refused")

    (tmp_path / "nisqa.tar").unlink()
    monkeypatch.setattr(nisqa.requests, "get", refuse)
    fails(main, *arguments, saying="Cannot get NISQA's weights: refused. Save weights/nisqa.tar")
    monkeypatch.delitem(sys.modules, "emg2speech_training.evaluation.nisqa")
    monkeypatch.setitem(sys.modules, "librosa", None)
    fails(main, *arguments, saying="[nisqa]")
