"""The commands that try every engine. They need no extra."""

import json
import shutil

import numpy as np

from emg2speech import cli
from emg2speech.cli import diagnosis
from tests.support import ROOT, run, succeeds


def test_bench_times_each_stage_and_names_what_cannot_run():
    result = run(cli.main, "bench", "demo", "--seconds", 1, "--engine", "cpu", "--engine", "cuda", "--json")
    cpu, other = map(json.loads, result.stdout.splitlines())
    assert (result.exit_code, list(cpu["stages"])) == (1, ["preprocessing", "encoder", "vocoder"])
    assert "no CUDA provider" in other["error"]
    assert np.all(np.diff([0, *cpu["chunk_milliseconds"].values()]) > 0)
    assert cpu["first_audio_seconds"] > 0.02 < cpu["peak_megabytes"]
    assert "20 ms chunk, p99" in succeeds(cli.main, "bench", "demo", "--seconds", 1, "--engine", "cpu").stdout


def test_bench_gives_a_sonar_model_its_chirps():
    result = succeeds(cli.main, "bench", ROOT / "tests/stored/text-2", "--seconds", 1, "--engine", "cpu", "--json")
    assert list(json.loads(result.stdout)["stages"]) == ["preprocessing", "encoder"]


def test_doctor(small_bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.setattr(diagnosis, "installed_version", lambda package: "1.0")
    text = succeeds(cli.main, "doctor", shutil.copytree(small_bundle, tmp_path / "patient-name")).stdout
    for line in (
        "overwrite each other",
        "engine tensorrt: does not work: ",
        "engine cuda: does not work: the installed onnxruntime has no CUDA provider",
        "engine cpu: works",
    ):
        assert line in text
    assert "patient-name" not in text
