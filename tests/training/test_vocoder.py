import re

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import emg2speech_export
from emg2speech_export import cli as export
from emg2speech_export.checkpoints.recognize import load_vocoder
from emg2speech_export.gpu_check.pipeline import V1
from emg2speech_export.models.hifigan import HifiGan
from emg2speech_export.models.light_vocoder import LightVocoder, LightVocoderConfig
from emg2speech_export.synthetic import synthetic_mel
from emg2speech_export.torch_graph import reference
from emg2speech_training.cli import main
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.pitch import track_pitch
from emg2speech_training.vocoders import trainer as vocoder_trainer
from emg2speech_training.vocoders.hifigan import HifiGanTrainee
from tests.support import fails, small_checkpoint, snr_db, succeeds


def test_it_needs_a_twentieth_of_v1s_operations_and_no_look_ahead():
    light = LightVocoder(LightVocoderConfig())
    log_mel = synthetic_mel(30)
    operations = []
    for model in (light, HifiGan(V1)):
        with FlopCounterMode(display=False) as counter:
            reference(model, log_mel)
        operations.append(counter.get_total_flops())
    assert 0 < operations[0] < operations[1] / 20
    assert snr_db(reference(light, log_mel[:11]), reference(light, log_mel)[:11]) > 60


def test_pitch_is_tracked_at_the_end_of_each_frame():
    seconds = np.arange(22050) / 22050
    pitch_hz = track_pitch((np.sin(2 * np.pi * (150 * seconds + 50 * seconds**2)) * (seconds < 0.7)).astype(np.float32))
    np.testing.assert_allclose(pitch_hz[5:50], 150 + 100 * np.arange(6, 51) * 256 / 22050, atol=0.3)
    assert not pitch_hz[65:].any()


def test_training_learns_resumes_and_streams(simulated, tmp_path, monkeypatch, hello):
    def interrupt(line):
        if line.startswith("Step"):
            raise KeyboardInterrupt

    monkeypatch.setattr(vocoder_trainer, "_ROUND_STEPS", 6)
    encoder = tmp_path / "encoder.pt"
    small_checkpoint("cgs-ets-causal").save(encoder)
    with pytest.raises(KeyboardInterrupt):
        vocoder_trainer.fit_vocoder(
            Corpus.read(simulated), tmp_path / "broken", steps=12, encoder=encoder, log=interrupt
        )
    logs = [
        succeeds(main, "vocoder", simulated, "-o", tmp_path / run, "--steps", 12, "--encoder", encoder).stderr
        for run in ("broken", "whole")
    ]
    first, second = map(float, re.findall(r"loss ([\d.]+)", logs[1]))
    assert second < first
    assert "6 of 12 steps done" in logs[0]
    torch.testing.assert_close(*(torch.load(tmp_path / run / "vocoder.pt")["weights"] for run in ("broken", "whole")))

    synth = emg2speech_export.load(encoder, vocoder=tmp_path / "whole/vocoder.pt")
    stream = synth.stream()
    pieces = [stream.push(chunk).samples for chunk in np.split(hello[:600], 6)]
    assert snr_db(np.concatenate(pieces), synth.synthesize(hello[:600]).samples) > 60
    fails(
        export.main, tmp_path / "whole/vocoder.pt", "-o", tmp_path / "out", saying="holds the vocoder, not the encoder"
    )
    fails(main, "vocoder", simulated, "-o", tmp_path / "whole", "--steps", 13, saying="another recipe")


def test_hifigan_is_fine_tuned_against_its_discriminators(simulated, published, tmp_path, monkeypatch):
    for name, value in {"rows": 1, "predicted_rows": 1, "row_frames": 8}.items():
        monkeypatch.setattr(HifiGanTrainee, name, value)
    encoder = tmp_path / "encoder.pt"
    small_checkpoint().save(encoder)
    start = published / "hifigan-v1/checkpoint"
    arguments = ["vocoder", simulated, "-o", tmp_path / "run", "--steps", 1, "--encoder", encoder, "--hifigan", start]
    succeeds(main, *arguments)
    before, after = (load_vocoder(path).conv_post.weight for path in (start, tmp_path / "run/vocoder.pt"))
    assert 0 < (after - before).abs().max() < 1e-3
    assert "1 of 1 steps done" in succeeds(main, *arguments).stderr
