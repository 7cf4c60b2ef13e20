"""Teach an encoder the mels of recorded speech."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from emg2speech_export.checkpoints.own import Checkpoint
from emg2speech_export.checkpoints.recognize import load_checkpoint
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.errors import TrainingError
from emg2speech_training.loop.task import hold_out
from emg2speech_training.mel.augmentation import augment
from emg2speech_training.mel.batches import Batch, group, pack
from emg2speech_training.mel.features import Features, Stored, extract
from emg2speech_training.mel.initial_model import starting_point
from emg2speech_training.mel.losses import Objective
from emg2speech_training.recipes import Recipe


class MelTask:
    def __init__(
        self, corpus: Corpus, recipe: Recipe, initial: Path | None, run: Path, saved: dict[str, Any] | None
    ) -> None:
        start = load_checkpoint(initial)[0] if initial else None
        causal = (start.encoder.config if start else recipe.model).causal
        self._recipe = recipe
        self._features = extract(
            corpus, run / "features", causal=causal, with_silent=recipe.silent, initial=start.input if start else None
        )
        self.training, self.validation = hold_out(self._features.utterances, recipe)
        if saved:
            self.checkpoint = Checkpoint.from_dict(saved, run)
            _require_same_features(self.checkpoint, self._features, run)
        else:
            self.checkpoint = starting_point(self._features, self.training, recipe, start)
        self.objective = Objective(self.checkpoint.encoder, recipe)

    def shards(self, order: Sequence[Stored], frames: int, rng: np.random.Generator) -> list[list[Stored]]:
        return list(group(order, frames))

    def weight(self, item: Stored) -> int:
        return item.target_frames

    def batch(
        self, shard: Sequence[Stored], epoch: int | None, rng: np.random.Generator, device: torch.device
    ) -> Batch:
        examples = [self._features.load(stored) for stored in shard]
        recipe = self._recipe
        if epoch is None:  # In one piece, as it will be spoken. Without the chaos losses, so that all epochs compare.
            return pack(examples, sum(stored.frames for stored in shard), device)
        batch = pack([augment(example, recipe, rng) for example in examples], recipe.row_frames, device)
        return batch._replace(with_chaos=epoch + 1 >= recipe.chaos_from_epoch)


def _require_same_features(saved: Checkpoint, features: Features, run: Path) -> None:
    """A run from release 0.2 or earlier has no digests of its files, so this is all that shows a change."""
    is_same_level = math.isclose(saved.input.amplitude or 0, features.input.amplitude or 0, rel_tol=1e-4)
    if not is_same_level or tuple(saved.phones) != features.phones:
        raise TrainingError(f"{run} began on recordings of another level, or with other phones. Name a new folder.")
