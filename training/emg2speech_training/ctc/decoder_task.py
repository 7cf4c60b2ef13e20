"""Teach the unit decoder the voice that a unit encoder's targets came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from emg2speech import mel
from emg2speech.arrays import Float32, Indices
from emg2speech.runners import spread
from emg2speech_export.checkpoints.gowda import ANY_FRAMING
from emg2speech_export.checkpoints.own import CtcCheckpoint, DecoderCheckpoint
from emg2speech_export.checkpoints.recognize import load_encoder
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_export.models.unit_decoder import UnitDecoder
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.ctc.speech_model import FRAME_RATE_HZ as UNIT_RATE_HZ
from emg2speech_training.ctc.speech_units import Speech
from emg2speech_training.errors import TrainingError
from emg2speech_training.loop.task import Losses, by_length, hold_out
from emg2speech_training.mel_statistics import mel_statistics
from emg2speech_training.recipes import DecoderRecipe

_NEIGHBOURS = 3


@dataclass(frozen=True)
class Sentence:
    utterance: Utterance
    units: Indices
    durations: Float32  # In mel frames.

    @property
    def frames(self) -> int:
        return round(float(self.durations.sum()))


class Batch(NamedTuple):
    """Each is padded with zeros. The first two are (rows, units), and the others (rows, frames, ...)."""

    units: Tensor
    durations: Tensor
    owners: Tensor
    places: Tensor
    mel: Tensor
    mask: Tensor

    @classmethod
    def of(cls, sentences: Sequence[tuple[Indices, Float32, Float32]], device: torch.device) -> "Batch":
        """From each one's units, durations and log-mel."""
        rows = []
        for units, durations, log_mel in sentences:
            owners, places, _ = spread(durations)
            count = min(len(owners), len(log_mel))
            rows.append((units, durations, owners[:count], places[:count], log_mel[:count], np.ones(count, np.float32)))
        return cls(*(pad_sequence([*map(torch.from_numpy, each)], True).to(device) for each in zip(*rows, strict=True)))


class Objective(nn.Module):
    def __init__(self, decoder: UnitDecoder) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, batch: Batch) -> Losses:
        real = (batch.durations > 0).float()
        drawing = self.decoder.drawing
        timed = self.decoder.timing(Frames.of(batch.units[:, :, None], real), Carry()).values
        # A gamma likelihood keeps the mean duration, which an error in its logarithm would shorten.
        ratio = batch.durations.clamp(min=1e-3) / timed[:, :, -1]
        given = torch.cat([timed[:, :, :-1], batch.durations[:, :, None]], dim=2)
        by_frame = given[torch.arange(len(given))[:, None], batch.owners]
        drawn = drawing(Frames.of(torch.cat([by_frame, batch.places[:, :, None]], dim=2), batch.mask), Carry()).values
        return {
            "distance": (((drawn - batch.mel) / drawing.mel_std).norm(dim=2) * batch.mask).sum() / batch.mask.sum(),
            "duration": ((ratio - ratio.log() - 1) * real).sum() / real.sum(),
        }


class DecoderTask:
    def __init__(
        self, corpus: Corpus, recipe: DecoderRecipe, encoder: Path | None, run: Path, saved: dict[str, Any] | None
    ) -> None:
        source = encoder and load_encoder(encoder, framing=ANY_FRAMING)[0]
        if not encoder or not isinstance(source, CtcCheckpoint) or not source.clusters:
            raise TrainingError("A unit decoder needs --encoder: a unit model that made its own clusters.")
        # The encoder's run has spoken these texts already.
        cache = encoder.parent / "features"
        if not cache.is_dir():
            cache = run / "features"
        self._recipe = recipe
        self._speech = Speech(source.clusters, cache)
        centres = source.extras["centres"]
        self._neighbours = torch.cdist(centres, centres).argsort(1)[:, 1 : 1 + _NEIGHBOURS].numpy()

        def read(row: Utterance) -> Sentence:
            units, counts = self._speech.units(row.text, centres.numpy())
            return Sentence(row, units, (counts * mel.FRAME_RATE_HZ / UNIT_RATE_HZ).astype(np.float32))

        rows = {row.text: row for row in corpus.training_rows(with_silent=True)}
        self.training, self.validation = hold_out([*corpus.read_each([*rows.values()], read).values()], recipe)
        if saved:
            self.checkpoint = DecoderCheckpoint.from_dict(saved, run)
        else:
            torch.manual_seed(recipe.seed)
            decoder = UnitDecoder(replace(recipe.model, units=len(centres)))
            self.checkpoint = DecoderCheckpoint(decoder, centres)
            mels = (self._speech.read(each.utterance.text, "mel") for each in self.training)
            decoder.drawing.mel_mean, decoder.drawing.mel_std = mel_statistics(mels)
        self.objective = Objective(self.checkpoint.decoder)

    def shards(self, order: Sequence[Sentence], frames: int, rng: np.random.Generator) -> list[list[Sentence]]:
        return by_length(order, frames, rng)

    def weight(self, item: Sentence) -> int:
        return item.frames

    def batch(
        self, shard: Sequence[Sentence], epoch: int | None, rng: np.random.Generator, device: torch.device
    ) -> Batch:
        rows = []
        for sentence in shard:
            units, durations = (sentence.units, sentence.durations) if epoch is None else self._misheard(sentence, rng)
            rows.append((units, durations, self._speech.read(sentence.utterance.text, "mel")))
        return Batch.of(rows, device)

    def _misheard(self, sentence: Sentence, rng: np.random.Generator) -> tuple[Indices, Float32]:
        """An encoder misses short units and takes others for their neighbours. The speech should survive that."""
        units = sentence.units
        share = rng.uniform(0, 2 * self._recipe.error_share)
        near = self._neighbours[units, rng.integers(self._neighbours.shape[1], size=len(units))]
        units = np.where(rng.random(len(units)) < share / 2, near, units)
        kept = rng.random(len(units)) * np.square(sentence.durations / sentence.durations.min()) >= share
        kept[0] = True
        return units[kept], np.add.reduceat(sentence.durations, np.flatnonzero(kept))
