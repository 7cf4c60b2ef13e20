"""CTC on each head, and the loss that holds the units to the phones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from emg2speech.arrays import Indices
from emg2speech.bundles import head_columns
from emg2speech_export.checkpoints.own import CtcCheckpoint
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_training.dtw import warp
from emg2speech_training.loop.precision import has_bf16
from emg2speech_training.loop.task import Losses
from emg2speech_training.recipes import CtcRecipe

_TABLE_SENTENCES = 500
_TABLE_ROUNDS = 8


class Batch(NamedTuple):
    features: Tensor  # (rows, frames, ...)
    frames: Tensor
    labels: dict[str, list[Tensor]]  # For each head and row. Empty where they are not known.


class Objective(nn.Module):
    table: Tensor

    def __init__(self, checkpoint: CtcCheckpoint, recipe: CtcRecipe, table: Tensor) -> None:
        """`table` is from `unit_to_phone_table`, or empty."""
        super().__init__()
        self.encoder = checkpoint.encoder
        self._columns = head_columns(checkpoint.heads)
        self._recipe = recipe
        self.register_buffer("table", table)

    def forward(self, batch: Batch) -> Losses:
        """Each is per label, and a mean over the rows."""
        recipe = self._recipe
        device = batch.features.device
        with torch.autocast(device.type, torch.bfloat16, recipe.mixed_precision and has_bf16(device)):
            scores = self.encoder(Frames.of(batch.features), Carry()).values.float()
        lengths = (batch.frames / getattr(self.encoder.config, "time_reduction", 1)).ceil().long()
        weights = {"units": recipe.unit_weight, "phones": recipe.phone_weight, "text": 1.0}
        losses = dict[str, Tensor]()
        for name, where in self._columns.items():
            counts = lengths.new_tensor([len(labels) for labels in batch.labels[name]])
            head = scores[:, :, where].transpose(0, 1)
            each = functional.ctc_loss(
                head, torch.cat(batch.labels[name]), lengths, counts, head.shape[2] - 1, "none", zero_infinity=True
            )
            losses[name] = weights[name] * (each * (counts > 0) / counts.clamp(min=1)).mean()
        if self.table.numel():
            real = torch.arange(scores.shape[1], device=scores.device) < lengths[:, None]
            units, phones = (scores[real][:, self._columns[name]] for name in ("units", "phones"))
            losses["consistency"] = recipe.consistency_weight * consistency(units, phones, self.table)
        return losses


def consistency(units: Tensor, phones: Tensor, table: Tensor) -> Tensor:
    """The cross-entropy from the phone head to the phones that the units imply, where it does not say blank."""
    implied = (units[:, :-1].softmax(1) @ table).log()
    wanted = phones.detach()[:, :-1].exp()
    return -(wanted * implied).sum() / wanted.sum().clamp(min=1)


def unit_to_phone_table(pairs: Sequence[tuple[Indices, Indices]], units: int, phones: int) -> Tensor:
    """P(phone | unit) as (units, phones), from sentences as both, by aligning and counting in turn."""
    chosen = [pair for pair in pairs if len(pair[0]) and len(pair[1])][:_TABLE_SENTENCES]
    if not chosen:
        return torch.empty(0)
    said, spelt = (pad_sequence([*map(torch.from_numpy, side)], True) for side in zip(*chosen, strict=True))
    said_counts, spelt_counts = torch.from_numpy(np.array([[*map(len, pair)] for pair in chosen])).T
    positions = torch.arange(said.shape[1])
    real = positions < said_counts[:, None]
    path = positions * spelt_counts[:, None] // said_counts[:, None]
    for _ in range(_TABLE_ROUNDS):
        cells = said * phones + spelt.gather(1, path.clamp(max=spelt.shape[1] - 1))
        counts = cells[real].bincount(minlength=units * phones).view(units, phones) + 0.1
        # By the unit's likelihood, so that a common phone does not attract every unit.
        path = warp(-(counts / counts.sum(0)).log()[said[:, :, None], spelt[:, None]], said_counts, spelt_counts)
    return counts / counts.sum(1, keepdim=True)
