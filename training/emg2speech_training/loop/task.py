"""What the one trainer needs to know about a kind of model."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from emg2speech_training.corpora.table import Utterance
from emg2speech_training.errors import CorpusError
from emg2speech_training.recipes import AnyRecipe


class Item(Protocol):
    @property
    def utterance(self) -> Utterance: ...

    @property
    def frames(self) -> int: ...


class Saveable(Protocol):
    def save(self, path: Path, *, training: dict[str, Any] | None = None) -> None: ...


_Item = TypeVar("_Item", bound=Item)


class Task(Protocol):
    """A corpus made ready for one model."""

    @property
    def checkpoint(self) -> Saveable: ...

    @property
    def objective(self) -> nn.Module:
        """From a `batch` to each loss, weighted, as a mean over what `weight` counts."""

    @property
    def training(self) -> Sequence[Any]: ...

    @property
    def validation(self) -> Sequence[Any]: ...

    def shards(self, order: Sequence[Any], frames: int, rng: np.random.Generator) -> list[list[Any]]:
        """Shuffled utterances in groups of about so many frames."""

    def weight(self, item: Any) -> int: ...

    def batch(self, shard: Sequence[Any], epoch: int | None, rng: np.random.Generator, device: torch.device) -> Any:
        """With no epoch it is for validation, and nothing is random."""


Losses = dict[str, Tensor]


def hold_out(items: Sequence[_Item], recipe: AnyRecipe) -> tuple[list[_Item], list[_Item]]:
    """Split into training and validation."""
    held_out = held_out_sentences([item.utterance for item in items], recipe)
    training = [item for item in items if item.utterance.key not in held_out]
    if not training:
        raise CorpusError("Training needs at least two different sentences, to validate on one of them.")
    return training, [item for item in items if item.utterance.key in held_out]


def held_out_sentences(rows: Sequence[Utterance], recipe: AnyRecipe) -> set[str]:
    """Whole sentences are held out, since a corpus may say one several times."""
    keys = np.random.default_rng(recipe.seed).permutation(sorted({row.key for row in rows}))
    marked = {row.key for row in rows if row.split == "validation"}
    return marked or set(keys[: math.ceil(recipe.validation_share * len(keys))])


def by_length(items: Sequence[_Item], frames: int, rng: np.random.Generator) -> list[list[_Item]]:
    """Groups for padded batches: each of like lengths, and at most `frames` with its padding."""
    groups: list[list[_Item]] = [[]]
    for item in sorted(items, key=lambda item: item.frames * rng.uniform(0.9, 1.1)):
        if groups[-1] and (len(groups[-1]) + 1) * item.frames > frames:
            groups.append([])
        groups[-1].append(item)
    return [groups[index] for index in rng.permutation(len(groups))]
