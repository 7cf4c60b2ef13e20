import numpy as np
import pytest
import soundfile
from scipy import signal

from emg2speech import Recording, mel
from emg2speech.recordings import read_sidecar
from emg2speech_training.cli import main
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.textgrids import Phone, read_phones
from emg2speech_training.simulator import articulators, muscles
from emg2speech_training.simulator.narrator import phones_from_symbols
from tests.support import fails


def test_a_corpus_whose_parts_line_up(simulated):
    rows = Corpus.read(simulated).utterances
    assert [row.text for row in rows[:2]] == ["Pass the salt, please.", "We are home. Are you?"]
    assert len(rows) == 6
    for row in rows:
        seconds = soundfile.info(simulated / row.audio).duration
        assert Recording.load(simulated / row.emg).samples.shape == (pytest.approx(1000 * seconds, abs=1), 8)
        assert read_phones(simulated / row.alignment)[-1].end_seconds == pytest.approx(seconds)
        assert read_sidecar(simulated / row.emg).simulated


def test_phone_timings_match_the_speech(simulated):
    log_mel = mel.log_mel(soundfile.read(simulated / "00001.flac", dtype="float32")[0])
    tilt = log_mel[:, 70:].mean(axis=1) - log_mel[:, :30].mean(axis=1)
    phones = read_phones(simulated / "00001.TextGrid")
    at = [(label, tilt[round((start + end) / 2 * mel.FRAME_RATE_HZ)]) for start, end, label in phones]
    assert np.mean([t for label, t in at if label == "s"]) > np.mean([t for label, t in at if "ˈ" in label]) + 2


def test_the_demo_follows_sentences_that_it_never_heard(simulated, demo):
    for row in Corpus.read(simulated).utterances[:2]:
        predicted = demo.spectrogram(simulated / row.emg)
        spoken = mel.log_mel(soundfile.read(simulated / row.audio, dtype="float32")[0])[: len(predicted)]
        assert np.abs(predicted - spoken).mean() < 0.5 * np.abs(spoken - spoken.mean(axis=0)).mean()


def test_the_demo_does_not_lag_the_speech(simulated, demo):
    def spectra(samples):
        power = np.abs(signal.stft(samples, nperseg=256, noverlap=256 - 22)[2][:90]) ** 2
        levels = np.log(power.reshape(15, 6, -1).sum(axis=1) + 1e-8)
        return levels - levels.mean(axis=1, keepdims=True)

    lags_ms = np.arange(-60, 61)
    scores = 0
    for row in Corpus.read(simulated).utterances:
        ours = spectra(demo.synthesize(simulated / row.emg).samples)
        theirs = spectra(soundfile.read(simulated / row.audio)[0])[:, : ours.shape[1]]
        scores += np.array([(np.roll(ours, -lag, axis=1) * theirs).sum() for lag in lags_ms])
    assert abs(lags_ms[scores.argmax()]) <= 1000 * demo.latency_seconds


def test_marks_and_spaces_join_their_sounds():
    symbols = [("^", 2), ("h", 1), ("ˈ", 1), ("i", 2), ("ː", 1), (" ", 1), (".", 1), ("$", 1)]
    phones = phones_from_symbols([(symbol, seconds * 22050) for symbol, seconds in symbols])
    assert phones == [(0, 2, "sil"), (2, 3, "h"), (3, 8, "ˈi"), (8, 10, "sil")]


def test_closing_the_lips_fires_their_electrode_first_amid_hum():
    rng = np.random.default_rng(0)
    emg = muscles.record(articulators.move([Phone(0, 2, "sil"), Phone(2, 4, "p")], np.zeros(9), 1000, rng), rng)
    fast = np.diff(emg, axis=0)
    assert fast[2100:, 1].std() > 5 * fast[:1750, 1].std()
    assert fast[1920:1990, 1].std() > 3 * fast[:1750, 1].std()
    assert fast[2100:, 4].std() < 1.5 * fast[:1750, 4].std()
    hz, power = signal.welch(emg[:1750, 4], 1000, nperseg=500)
    assert hz[hz > 10][power[hz > 10].argmax()] == 60


def test_refusals(simulated, tmp_path):
    fails(main, "simulate", "-o", tmp_path / "out", saying="no sentences")
    fails(main, "simulate", "--text", tmp_path / "none.txt", "-o", tmp_path / "out", saying="Cannot read")
    fails(main, "simulate", "--random-sentences", 1, "-o", simulated, saying="already exists")
    (tmp_path / "text.txt").write_text("Yes.\n...\n")
    fails(main, "simulate", "--text", tmp_path / "text.txt", "-o", tmp_path / "out", saying="nothing to say")
    assert not (tmp_path / "out").exists()
