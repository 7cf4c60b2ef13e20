"""Fit the light vocoder to one speaker's recorded speech, resumably."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from emg2speech import mel
from emg2speech.bundle import sha256
from emg2speech.conditioning import model_input
from emg2speech.recording import Recording
from emg2speech_export.checkpoints.own import Checkpoint, save_vocoder, vocoder_from_dict
from emg2speech_export.checkpoints.recognize import load_checkpoint
from emg2speech_export.models.light_vocoder import LightVocoder, LightVocoderConfig
from emg2speech_export.torch_graph import reference
from emg2speech_training import runs
from emg2speech_training.corpus import Corpus, Utterance
from emg2speech_training.errors import CorpusError
from emg2speech_training.pitch import track_pitch
from emg2speech_training.vocoder_losses import vocoder_losses

_ROWS, _ROW_FRAMES = 12, 51
_ROUND_STEPS = 250  # Between checkpoints.
_LEARNING_RATE, _WARMUP_SHARE = 4e-3, 0.02
_NOISE_LOOP_SPEED_UP = 5  # Its values are many times larger than a weight.


class _Speech(NamedTuple):
    """All utterances end to end, each as (frames, ...)."""

    true_mel: Tensor
    predicted_mel: Tensor
    pitch_hz: Tensor
    audio: Tensor


def fit_vocoder(
    corpus: Corpus, run: Path, *, steps: int, encoder: Path | None = None, log: Callable[[str], None] = print
) -> Path:
    """With `encoder`, half of each batch is that model's blurrier mels, which it learns to sharpen."""
    path, checkpoint = run / "vocoder.pt", load_checkpoint(encoder)[0] if encoder else None
    identity, saved = runs.resume(path, steps, corpus.utterances, encoder and sha256(encoder))
    speech, device = _read(corpus, checkpoint), runs.training_device()
    torch.manual_seed(0)
    vocoder = (vocoder_from_dict(saved, path) if saved else LightVocoder(LightVocoderConfig())).to(device).train()
    weights = [parameter for parameter in vocoder.parameters() if parameter is not vocoder.noise.loop]
    optimizer = torch.optim.AdamW(
        [{"params": weights}, {"params": [vocoder.noise.loop]}], betas=(0.9, 0.98), fused=True
    )
    done = saved["training"]["steps"] if saved else 0
    if saved:
        optimizer.load_state_dict(saved["training"]["optimizer"])
    log(f"{len(speech.audio) / mel.FRAME_RATE_HZ / 60:.1f} minutes of speech; {done} of {steps} steps done.")
    while done < steps:
        started, losses = time.monotonic(), []
        for step in tqdm(range(done, min(done + _ROUND_STEPS, steps)), unit="batch", leave=False, disable=None):
            rate = _LEARNING_RATE * runs.rate_share((step + 0.5) / steps, _WARMUP_SHARE)
            optimizer.param_groups[0]["lr"], optimizer.param_groups[1]["lr"] = rate, _NOISE_LOOP_SPEED_UP * rate
            parts = vocoder_losses(vocoder, *(tensor.to(device) for tensor in _batch(speech, step)))
            losses.append(runs.descend(torch.stack(list(parts.values())).sum(), vocoder, optimizer, 1.0))
        done += len(losses)
        save_vocoder(vocoder, path, training={"identity": identity, "steps": done, "optimizer": optimizer.state_dict()})
        log(f"Step {done}: loss {np.mean(losses):.3f}; {time.monotonic() - started:.0f} s")
    return path


def _batch(speech: _Speech, step: int) -> tuple[Tensor, Tensor, Tensor]:
    starts = np.random.default_rng(step).integers(len(speech.audio) - _ROW_FRAMES + 1, size=(_ROWS, 1))
    index = torch.from_numpy(starts + np.arange(_ROW_FRAMES))
    log_mel = torch.cat([speech.true_mel[index[: _ROWS // 2]], speech.predicted_mel[index[_ROWS // 2 :]]])
    return log_mel, speech.pitch_hz[index], speech.audio[index]


def _read(corpus: Corpus, checkpoint: Checkpoint | None) -> _Speech:
    def read(row: Utterance) -> list[np.ndarray]:
        samples = corpus.speech(row)
        true = predicted = mel.log_mel(samples)
        if checkpoint:
            recording = Recording.load(corpus.folder / row.emg)
            frames = model_input(recording, checkpoint.input, checkpoint.preprocessing, model="the encoder")
            predicted = reference(checkpoint.encoder, frames)
        count = min(len(true), len(predicted))
        audio = samples[: count * mel.HOP].reshape(count, mel.HOP)
        return [true[:count], predicted[:count], track_pitch(samples)[:count, None], audio]

    parts = corpus.read_voiced(read).values()
    speech = _Speech(*(torch.from_numpy(np.concatenate(column)) for column in zip(*parts, strict=True)))
    if len(speech.audio) < _ROW_FRAMES:
        raise CorpusError(f"{corpus.folder} has less than a second of speech.")
    return speech
