import re
import shutil

import numpy as np
import pytest
import torch

from emg2speech import Synthesizer
from emg2speech_export import cli as export
from emg2speech_training import trainer
from emg2speech_training.batches import Batch
from emg2speech_training.cli import main
from emg2speech_training.corpus import Corpus
from emg2speech_training.features import NO_PHONE, extract
from emg2speech_training.losses import frame_losses
from emg2speech_training.recipe import load_recipe
from tests.support import fails, small_encoder, succeeds

TINY = "epochs = 6\nbatch_frames = 600\nlearning_rate = 1e-2\n[model]\nwidth = 32\nlayers = 1\nmlp_width = 32\n"


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "tiny.toml").write_text(TINY)
    return tmp_path / "tiny.toml"


def test_real_emg_goes_through_fit_export_and_synth(data, recipe, tmp_path):
    corpus = shutil.copytree(data / "emg-uka/002-001", tmp_path / "corpus", copy_function=shutil.copyfile)
    log = succeeds(main, "fit", corpus, "-o", tmp_path / "run", "--recipe", recipe).stderr
    distances = [float(value) for value in re.findall(r"distance ([\d.]+)", log)]
    assert min(distances) < 0.95 * distances[0]
    succeeds(export.main, tmp_path / "run/best.pt", "-o", tmp_path / "voice")
    synth = Synthesizer(tmp_path / "voice")
    assert (synth.input.channels, synth.input.sample_rate_hz, synth.input.simulated) == (6, 600, False)
    seconds = len(np.load(corpus / "0347.npy")) / 600
    assert synth.synthesize(corpus / "0347.npy").duration_seconds == pytest.approx(seconds, abs=0.04)


def test_an_interrupted_run_resumes_to_the_same_weights(simulated, recipe, tmp_path):
    def interrupt(line):
        if line.startswith("Epoch 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trainer.fit(Corpus.read(simulated), load_recipe(str(recipe)), tmp_path / "broken", log=interrupt)
    assert (
        "2 of 6 epochs done" in succeeds(main, "fit", simulated, "-o", tmp_path / "broken", "--recipe", recipe).stderr
    )
    succeeds(main, "fit", simulated, "-o", tmp_path / "whole", "--recipe", recipe)
    resumed, unbroken = (torch.load(tmp_path / name / "last.pt")["weights"] for name in ("broken", "whole"))
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
    fails(main, "fit", simulated, "-o", tmp_path / "whole", saying="another recipe")


def test_losses_are_means_over_real_frames():
    encoder = small_encoder("cgs-ets")
    for head in (encoder.mel_head, encoder.phone_head):
        torch.nn.init.zeros_(head.weight), torch.nn.init.zeros_(head.bias)
    mask = torch.tensor([[1.0, 1.0, 0.0]])
    target = encoder.mel_mean + encoder.mel_std * torch.tensor([1.0, 3.0, 100.0])[None, :, None]
    losses = frame_losses(encoder, Batch(torch.ones(1, 3, 8, 8), target, torch.tensor([[0, 5, NO_PHONE]]), mask))
    assert losses.total(0.5).item() == pytest.approx(2 * 80**0.5 + 0.5 * np.log(48), rel=1e-5)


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
    (tmp_path / "corpus.json").write_text('{"sample_rate_hz": 600}')
    rows = [["emg", "audio", "mode", "split", "text"], ["a.npy", "a.flac", "voiced", "test", "So be it"]]
    (tmp_path / "utterances.csv").write_text(resave(rows), encoding="utf-8", newline="")
    (row,) = Corpus.read(tmp_path).utterances
    assert [row.emg, row.audio, row.mode, row.split, row.text] == rows[1]


def test_every_bad_row_is_named_before_training(simulated, tmp_path):
    corpus = shutil.copytree(simulated, tmp_path / "corpus")
    (corpus / "00002.flac").unlink()
    np.save(corpus / "00003.npy", np.load(corpus / "00003.npy")[:, :5])
    np.save(corpus / "00004.npy", np.load(corpus / "00004.npy")[::2])
    (corpus / "00005.TextGrid").write_text("nonsense")
    for message in ("00002.flac", "5 channels", "check the rate", "00005.npy"):
        fails(main, "fit", corpus, "-o", tmp_path / "run", saying=message)
    fails(main, "fit", tmp_path, "-o", tmp_path / "run", saying="corpus.json")
    assert not (tmp_path / "run").exists()


def test_test_rows_are_never_read(simulated, tmp_path):
    corpus = shutil.copytree(simulated, tmp_path / "corpus")
    with (corpus / "utterances.csv").open("a") as table:
        table.write("absent.npy,absent.flac,,voiced,test,Held out\n")
    assert len(extract(Corpus.read(corpus), causal=False).examples) == 6


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("epoch = 3", "unknown field `epoch`"),
        ("[model]\nheads = 7", "must divide"),
        ('base = "x"', "not one of"),
    ],
)
def test_a_wrong_recipe(simulated, tmp_path, toml, message):
    (tmp_path / "recipe.toml").write_text(toml)
    fails(main, "fit", simulated, "-o", tmp_path / "run", "--recipe", tmp_path / "recipe.toml", saying=message)


def test_naming_a_family_gives_its_published_sizes(tmp_path):
    (tmp_path / "recipe.toml").write_text('[model]\nfamily = "cs-ets"')
    assert load_recipe(str(tmp_path / "recipe.toml")).model.width == 768
