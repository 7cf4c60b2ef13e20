"""Teach an encoder the units and phones, or the text, of what is said."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from emg2speech.arrays import Float32
from emg2speech.preprocessing import BandSpectra, Covariance
from emg2speech_export.checkpoints.gowda import ANY_FRAMING
from emg2speech_export.checkpoints.own import CtcCheckpoint, ctc_encoder
from emg2speech_export.checkpoints.recognize import load_encoder
from emg2speech_export.models.resnet import ResNet
from emg2speech_export.models.tds import Tds, TdsConfig
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.sonispeech import SessionCorpus
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.ctc.inputs import Inputs
from emg2speech_training.ctc.losses import Batch, Objective, unit_to_phone_table
from emg2speech_training.ctc.targets import text_targets, unit_targets
from emg2speech_training.errors import TrainingError
from emg2speech_training.loop.task import by_length, hold_out
from emg2speech_training.recipes import CtcRecipe

_LONGEST_JOINED_SECONDS = 15
_WIDEST_MASK = 0.1  # Of the columns.
_LONGEST_MASK_SECONDS = 0.05


@dataclass(frozen=True)
class Row:
    """One utterance, or several end to end."""

    parts: tuple[Utterance, ...]
    frames: int

    @property
    def utterance(self) -> Utterance:
        return self.parts[0]


class CtcTask:
    def __init__(
        self, corpus: Corpus, recipe: CtcRecipe, initial: Path | None, run: Path, saved: dict[str, Any] | None
    ) -> None:
        start = None
        if saved:
            start = CtcCheckpoint.from_dict(saved, run)
        elif initial:
            start = _initial(initial, recipe)
        preprocessing = start.preprocessing if start else recipe.preprocessing
        if isinstance(corpus, SessionCorpus) and not start:
            preprocessing = corpus.with_its_chirps(preprocessing)
        rows = corpus.training_rows(with_silent=True)
        self._recipe = recipe
        self._inputs = Inputs(corpus, rows, preprocessing, run / "features", start.input if start else None)
        self.training, self.validation = hold_out([Row((row,), self._inputs.frames[row]) for row in rows], recipe)
        texts = list(dict.fromkeys(row.utterance.text for row in self.training))
        config = start.encoder.config if start else recipe.model
        if isinstance(config, TdsConfig):
            targets = unit_targets(corpus, texts, recipe, start, run / "features")
        else:
            targets = text_targets(texts, recipe, start)
        self._labels = corpus.read_each(rows, targets.label)

        spec = self._inputs.spec
        preprocessing = self._inputs.preprocessing
        shape = dict(zip(("rows", "columns"), preprocessing.frame_shape(spec), strict=True))
        if start and shape != {name: getattr(config, name) for name in shape}:
            raise TrainingError(
                f"The checkpoint reads {start.input.channels} channels, but the corpus has {spec.channels}."
            )
        torch.manual_seed(recipe.seed)
        sizes: dict[str, Any] = shape | {"outputs": tuple(len(head.symbols) + 1 for head in targets.heads)}
        encoder = start.encoder if start else ctc_encoder(replace(recipe.model, **sizes))
        self.checkpoint = CtcCheckpoint(encoder, spec, preprocessing, targets.heads, targets.clusters, targets.extras)
        table = torch.empty(0)
        if isinstance(config, TdsConfig) and recipe.consistency_weight:
            pairs = [
                (labels["units"], labels["phones"]) for labels in (self._labels[r.utterance] for r in self.training)
            ]
            table = unit_to_phone_table(pairs, *(len(head.symbols) for head in targets.heads))
        self.objective = Objective(self.checkpoint, recipe, table)

    def shards(self, order: Sequence[Row], frames: int, rng: np.random.Generator) -> list[list[Row]]:
        rows = list[Row]()
        room = 0
        for row in order:
            if room and rows[-1].frames + row.frames <= _LONGEST_JOINED_SECONDS * self._inputs.frame_rate_hz:
                rows[-1] = Row(rows[-1].parts + row.parts, rows[-1].frames + row.frames)
                room -= 1
            else:
                rows.append(row)
                room = int(rng.integers(self._recipe.join))
        size = math.ceil(self._recipe.batch_rows / self._recipe.shards) or len(rows)
        chunks = (rows[first : first + size] for first in range(0, len(rows), size))
        return [group for chunk in chunks for group in by_length(chunk, frames, rng)]

    def weight(self, item: Row) -> int:
        return 1

    def batch(self, shard: Sequence[Row], epoch: int | None, rng: np.random.Generator, device: torch.device) -> Batch:
        jitter = rng if epoch is not None and self._recipe.jitter else None
        rows = [np.concatenate([self._inputs.load(part, jitter) for part in row.parts]) for row in shard]
        for features in rows if epoch is not None else ():
            self._mask(features, rng)
        # Padding repeats the rest at a row's end, so that it does not upset the norms.
        longest = max(map(len, rows))
        padded = np.stack([np.pad(row, ((0, longest - len(row)), (0, 0), (0, 0)), "edge") for row in rows])
        labels: dict[str, list[torch.Tensor]] = {}
        for head in self.checkpoint.heads:
            pieces = ([self._labels[part][head.name] for part in row.parts] for row in shard)
            known = (np.concatenate(each) if all(map(len, each)) else each[0][:0] for each in pieces)
            labels[head.name] = [torch.from_numpy(each).to(device) for each in known]
        return Batch(torch.from_numpy(padded).to(device), torch.tensor([*map(len, rows)], device=device), labels)

    def _mask(self, features: Float32, rng: np.random.Generator) -> None:
        """SpecAugment, in place."""
        for count, axis, widest in (
            (self._recipe.time_masks, 0, _LONGEST_MASK_SECONDS * self._inputs.frame_rate_hz),
            (self._recipe.column_masks, 2, _WIDEST_MASK * features.shape[2]),
        ):
            for start in rng.integers(features.shape[axis], size=count):
                features.swapaxes(0, axis)[start : start + rng.integers(int(widest) + 1)] = 0


def _initial(path: Path, recipe: CtcRecipe) -> CtcCheckpoint:
    """A bare state dict does not say how long its windows were, so it takes the recipe's."""
    checkpoint, assumed = load_encoder(path, framing=ANY_FRAMING)
    if not isinstance(checkpoint, CtcCheckpoint) or not isinstance(checkpoint.encoder, Tds | ResNet):
        raise TrainingError(f"This recipe trains a TDS encoder or a ResNet, and {path} is neither.")
    if not assumed:
        return checkpoint
    wanted = recipe.preprocessing.framing
    if not isinstance(wanted, Covariance | BandSpectra):
        raise TrainingError(f"{path} is a TDS encoder. Train it with the recipe tds or tds-als.")
    steps = checkpoint.preprocessing
    timing = {"window_seconds": wanted.window_seconds, "hop_seconds": wanted.hop_seconds}
    return replace(checkpoint, preprocessing=steps.with_framing(**timing))
