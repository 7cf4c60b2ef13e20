"""A run's folder belongs to one process, one recipe and one set of recordings."""

import json
import os
import shutil

import numpy as np
import pytest
import soundfile
import torch

from emg2speech_training import trainer
from emg2speech_training.cli import main
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.recipes import load_recipe
from emg2speech_training.vocoders.trainer import fit_vocoder
from tests.support import fails, succeeds


@pytest.fixture
def corpus(simulated, tmp_path):
    return shutil.copytree(simulated, tmp_path / "corpus")


def recipe_file(folder, epochs):
    path = folder / f"{epochs}.toml"
    path.write_text(f"epochs = {epochs}\n[model]\nwidth = 32\nlayers = 1\nmlp_width = 32")
    return path


def training(command, corpus, length=1):
    settings = ["--steps", length] if command == "vocoder" else ["--recipe", recipe_file(corpus.parent, length)]
    return [command, corpus, "-o", corpus.parent / "run", *settings]


def invert_emg(corpus):
    """It keeps the file's size and date."""
    path = corpus / "00002.npy"
    before = path.stat()
    np.save(path, -np.load(path))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def halve_audio(corpus):
    samples, rate_hz = soundfile.read(corpus / "00002.flac")
    soundfile.write(corpus / "00002.flac", samples / 2, rate_hz)


def change_sidecar(corpus):
    path = corpus / "00002.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"mains_hz": 50}))


@pytest.mark.parametrize(
    ("command", "change"),
    [("fit", invert_emg), ("fit", halve_audio), ("fit", change_sidecar), ("vocoder", halve_audio)],
)
def test_a_run_does_not_resume_on_other_recordings(corpus, command, change):
    succeeds(main, *training(command, corpus))
    change(corpus)
    fails(main, *training(command, corpus), saying="differs in the files of 00002.npy.")


def test_a_run_that_has_no_digests_does_not_resume_at_another_gain(corpus):
    succeeds(main, *training("fit", corpus))
    last = corpus.parent / "run/last.pt"
    saved = torch.load(last)
    saved["training"]["settings"].pop("files", None)
    torch.save(saved, last)
    for path in corpus.glob("*.npy"):
        np.save(path, 2.0 * np.load(path))
    fails(main, *training("fit", corpus, 2), saying="another level")


@pytest.mark.parametrize(("command", "unit"), [("fit", "epochs"), ("vocoder", "steps")])
def test_a_longer_run_carries_on_even_from_a_copy_of_the_corpus(corpus, command, unit):
    succeeds(main, *training(command, corpus))
    copy = shutil.copytree(corpus, corpus.with_name("copy"), copy_function=shutil.copyfile)
    assert f"1 of 2 {unit} done" in succeeds(main, *training(command, copy, 2)).stderr
    assert f"2 of 2 {unit} done" in succeeds(main, *training(command, copy, 2)).stderr
    fails(main, *training(command, copy), saying=unit)


def test_two_runs_cannot_share_a_folder(corpus):
    refused = []

    def intruding(command):
        def log(line):
            fails(main, *training(command, corpus), saying="Another process is training")
            refused.append(command)

        return log

    run = corpus.parent / "run"
    trainer.fit(Corpus.read(corpus), load_recipe(str(recipe_file(corpus.parent, 1))), run, log=intruding("fit"))
    fit_vocoder(Corpus.read(corpus), run, steps=1, log=intruding("vocoder"))
    assert set(refused) == {"fit", "vocoder"}


def test_fine_tuning_hifigan_leaves_another_config_alone(corpus, published):
    config = corpus.parent / "run/config.json"
    config.parent.mkdir()
    config.write_text("mine")
    fails(main, *training("vocoder", corpus), "--hifigan", published / "hifigan-v1/checkpoint", saying="config.json")
    assert config.read_text() == "mine"


@pytest.mark.parametrize("name", ["results.json", "report.html"])
def test_evaluate_replaces_only_its_own_report(simulated, tmp_path, name):
    (tmp_path / name).write_text("mine")
    arguments = ["evaluate", "demo", simulated, "--split", "train", "--recognizer", "none", "-o", tmp_path]
    fails(main, *arguments, saying="--overwrite")
    assert (tmp_path / name).read_text() == "mine"
    if name == "results.json":
        succeeds(main, *arguments, "--overwrite")
        succeeds(main, *arguments)
