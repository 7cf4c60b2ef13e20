"""Fit a vocoder to one speaker's recorded speech, resumably."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from emg2speech import mel
from emg2speech.preprocessing import Feed
from emg2speech_export.checkpoints.own import Checkpoint
from emg2speech_export.checkpoints.recognize import load_checkpoint
from emg2speech_export.torch_graph import reference
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.gaddy import skipping_odd_rows
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.errors import CorpusError, TrainingError
from emg2speech_training.loop.distributed import process_group
from emg2speech_training.loop.resume import saved_run, settings_of, sole_writer
from emg2speech_training.pitch import track_pitch
from emg2speech_training.vocoders.hifigan import HifiGanTrainee
from emg2speech_training.vocoders.light import LightTrainee

_ROUND_STEPS = 250  # Between checkpoints.


class Trainee(Protocol):
    rows: int
    row_frames: int
    predicted_rows: int  # How many of a batch's rows have the encoder's mels in place of the true ones.

    def step(self, log_mel: Tensor, pitch_hz: Tensor, audio: Tensor, progress: float) -> float:
        """Learn from (rows, frames, ...) each. `pitch_hz` is 0 where there is no voice. Returns a loss."""

    def save(self, path: Path, training: dict[str, Any]) -> None: ...


class _Speech(NamedTuple):
    """All utterances end to end, each as (frames, ...)."""

    true_mel: Tensor
    predicted_mel: Tensor
    pitch_hz: Tensor
    audio: Tensor


def fit_vocoder(
    corpus: Corpus,
    run: Path,
    *,
    steps: int,
    encoder: Path | None = None,
    hifigan: Path | None = None,
    log: Callable[[str], None] = print,
) -> Path:
    """Train the light vocoder, or fine-tune `hifigan`. With `encoder`, it learns to sharpen that model's mels."""
    path = run / "vocoder.pt"
    checkpoint = load_checkpoint(encoder)[0] if encoder else None
    if hifigan and hifigan.parent.resolve() == run.resolve():
        raise TrainingError(f"{run} holds the generator that this starts from. Name a new folder.")
    with process_group() as place:
        if place.count > 1:
            raise TrainingError("A vocoder trains in one process. Run it without torchrun.")
    files = corpus.digests(_rows(corpus))
    settings = settings_of(steps=steps, utterances=corpus.utterances, encoder=encoder, hifigan=hifigan, files=files)
    with sole_writer(path):
        saved = saved_run(path, settings)
        if hifigan and not saved and (run / "config.json").exists():
            raise TrainingError(f"{run} has a config.json, which this would replace. Name a new folder.")
        torch.manual_seed(0)
        trainee: Trainee = (
            HifiGanTrainee(hifigan, saved, path, place.device) if hifigan else LightTrainee(saved, path, place.device)
        )
        speech = skipping_odd_rows(corpus, lambda usable: _read(usable, checkpoint))
        done = saved["training"]["steps"] if saved else 0
        if len(speech.audio) < trainee.row_frames:
            raise CorpusError(f"{corpus.folder} has less than a second of speech.")
        log(f"{len(speech.audio) / mel.FRAME_RATE_HZ / 60:.1f} minutes of speech; {done} of {steps} steps done.")
        while done < steps:
            started = time.monotonic()
            losses = []
            for step in tqdm(range(done, min(done + _ROUND_STEPS, steps)), unit="batch", leave=False, disable=None):
                log_mel, pitch_hz, audio = (tensor.to(place.device) for tensor in _batch(speech, trainee, step))
                losses.append(trainee.step(log_mel, pitch_hz, audio, (step + 0.5) / steps))
            done += len(losses)
            trainee.save(path, {"settings": settings, "steps": done})
            log(f"Step {done}: loss {np.mean(losses):.3f}; {time.monotonic() - started:.0f} s")
    return path


def _batch(speech: _Speech, trainee: Trainee, step: int) -> tuple[Tensor, Tensor, Tensor]:
    starts = np.random.default_rng(step).integers(len(speech.audio) - trainee.row_frames + 1, size=(trainee.rows, 1))
    index = torch.from_numpy(starts + np.arange(trainee.row_frames))
    true = trainee.rows - trainee.predicted_rows
    return (
        torch.cat([speech.true_mel[index[:true]], speech.predicted_mel[index[true:]]]),
        speech.pitch_hz[index],
        speech.audio[index],
    )


def _rows(corpus: Corpus) -> list[Utterance]:
    return [row for row in corpus.training_rows(with_silent=False) if row.split == "train"]


def _read(corpus: Corpus, checkpoint: Checkpoint | None) -> _Speech:
    def read(row: Utterance) -> list[np.ndarray]:
        samples = corpus.speech(row)
        true = predicted = mel.log_mel(samples)
        if checkpoint:
            recording = corpus.recording(row, checkpoint.input)
            frames = Feed(recording, checkpoint.input, checkpoint.preprocessing, "the encoder").preprocessed().frames
            predicted = reference(checkpoint.encoder, frames)
        count = min(len(true), len(predicted))
        audio = samples[: count * mel.HOP].reshape(count, mel.HOP)
        return [true[:count], predicted[:count], track_pitch(samples)[:count, None], audio]

    parts = corpus.read_each(_rows(corpus), read).values()
    return _Speech(*(torch.from_numpy(np.concatenate(column)) for column in zip(*parts, strict=True)))
