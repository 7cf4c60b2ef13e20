import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread

from emg2speech_training.cli import main
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.ctc.speech_model import SpeechModel
from emg2speech_training.probe.gestures import covariance_points
from tests.support import fails, succeeds


def probed(corpus, out, *options):
    shown = succeeds(main, "probe", corpus, "-o", out, *options).stdout
    findings = json.loads((out / "probe.json").read_text("utf-8"))
    assert ("carries speech" in shown) == findings["carries_speech"]
    assert imread(out / "probe.png").std() > 0
    return findings


def gestures(folder, effort, repeats=8):
    """Each of three gestures tenses its own channel. The fourth channel is flat."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    rows = ["emg,mode,text"]
    for number in range(3 * repeats):
        levels = np.array([1.0, 1.0, 1.0, 0.0])
        levels[number % 3] *= effort
        np.save(folder / f"{number}.npy", levels * rng.normal(0, 20, (1000, 4)))
        rows.append(f"{number}.npy,silent,{['smile', 'pucker $_$', '张嘴'][number % 3]}")
    (folder / "utterances.csv").write_text("\n".join(rows), "utf-8")
    (folder / "corpus.json").write_text('{"sample_rate_hz": 1000}')
    return folder


def test_silent_gestures_cluster_and_noise_does_not(tmp_path):
    found = probed(gestures(tmp_path / "gestures", effort=2), tmp_path)
    assert found["carries_speech"]
    assert found["layer_map"] is None
    clustering = found["clustering"]
    assert clustering["power"]["value"] == clustering["nearest_mean"]["value"] == 1
    assert clustering["power"]["chance"] == pytest.approx((3 + 21 * 7 / 23) / 24, abs=0.02)  # Medoids match themselves.
    assert not probed(gestures(tmp_path / "noise", effort=1), tmp_path)["carries_speech"]


def test_too_little_to_probe_sonar_and_a_foreign_plot_are_refused(tmp_path):
    corpus = gestures(tmp_path / "few", effort=2, repeats=4)
    fails(main, "probe", corpus, "-o", tmp_path, saying="nothing to probe")
    fails(main, "probe", corpus, "-o", tmp_path, "--mode", "voiced", saying="no voiced rows")
    (corpus / "corpus.json").write_text('{"sample_rate_hz": 100000}')
    fails(main, "probe", corpus, "-o", tmp_path, saying="Only EMG")
    (tmp_path / "probe.png").write_text("mine")
    fails(main, "probe", corpus, "-o", tmp_path, saying="--overwrite")


def test_covariances_are_as_far_apart_as_their_log_cholesky_factors():
    """The factor of a correlation r between two channels is [[1, 0], [r, sqrt(1 - r²)]]."""
    points = covariance_points(np.array([[[4, 0], [0, 1]], [[9, 0.6 * 6], [0.6 * 6, 4]]]))
    assert np.linalg.norm(points[0] - points[1]) == pytest.approx(np.hypot(0.6, np.log(0.8)), abs=0.002)


def test_real_emg_carries_speech_unless_it_is_out_of_step(data, tmp_path, monkeypatch):
    heard = {}
    layers = SpeechModel.layers

    def heard_once(model, speech):
        key = speech.samples.tobytes()
        if key not in heard:
            heard[key] = layers(model, speech)
        return heard[key]

    monkeypatch.setattr(SpeechModel, "layers", heard_once)
    source = Corpus.read(data / "emg-uka/002-101")
    rows = sorted(source.utterances[:100], key=lambda row: (source.folder / row.emg).stat().st_size)[:24]
    corpus = replace(source, folder=tmp_path, utterances=rows)
    for row in rows:
        for name in (row.emg, row.audio, row.alignment):
            shutil.copyfile(source.folder / name, tmp_path / name)
    corpus.write()
    options = ["--speech-model", "facebook/wav2vec2-base-960h"]

    found = probed(tmp_path, tmp_path / "out", *options)
    layer_map = found["layer_map"]
    assert found["carries_speech"]
    assert layer_map["best"]["p_value"] < 0.005
    assert len(layer_map["layers"]) == 13
    # As in the paper, a layer beats the mel, and fine-tuning spoils the last one.
    assert layer_map["best"]["value"] > max(layer_map["mel"], layer_map["layers"][-1]) + 0.05

    for row in rows:
        emg = np.load(tmp_path / row.emg)
        np.save(tmp_path / row.emg, emg[::-1])
    assert not probed(tmp_path, tmp_path / "out", *options)["carries_speech"]
