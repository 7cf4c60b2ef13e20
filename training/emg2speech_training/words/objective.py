"""Frame-by-frame cross-entropy on the states of phones, and on the phones next to them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from emg2speech.preprocessing import Columns
from emg2speech_export.models.layers.carry import Frames
from emg2speech_export.models.phone_net import Member, Parts, PhoneNet
from emg2speech_training.loop.precision import has_bf16
from emg2speech_training.loop.task import Losses
from emg2speech_training.recipes import WordRecipe
from emg2speech_training.words.augmentation import disturbed

NO_TARGET = -100


class Batch(NamedTuple):
    """Each is (rows, frames, ...)."""

    features: Tensor
    states: Tensor
    neighbours: Tensor
    utterances: Tensor  # Their numbers in the batch.


class Objective(nn.Module):
    def __init__(self, model: PhoneNet, columns: Columns, recipe: WordRecipe) -> None:
        super().__init__()
        self.model = model
        self._columns = columns
        self._recipe = recipe

    def forward(self, batch: Batch) -> Losses:
        """Each member learns by itself and is disturbed in its own way, so that they err differently."""
        parts = self.model.parts_of(Frames.of(batch.features, (batch.states != NO_TARGET).float()))
        each = [self._losses(member, parts, batch) for member in self.model.networks]
        return {name: torch.stack([losses[name] for losses in each]).mean() for name in each[0]}

    def _losses(self, member: Member, parts: Parts, batch: Batch) -> Losses:
        recipe = self._recipe
        device = batch.features.device
        is_rounded = recipe.mixed_precision and self.training and has_bf16(device)
        if self.training:
            parts = disturbed(parts, batch.utterances, self._columns, recipe)
        if is_rounded:
            parts = parts._replace(samples=parts.samples.bfloat16())
        with torch.autocast(device.type, torch.bfloat16, is_rounded):
            scores, hidden = member(parts, recipe.noise if self.training else 0)
            losses = {"phones": functional.nll_loss(scores.flatten(0, 1), batch.states.flatten())}
            if member.neighbours:
                logits = member.neighbours(hidden, batch.states.clamp(min=0)).float().flatten(0, 1)
                loss = functional.cross_entropy(logits, batch.neighbours.flatten(), reduction="sum")
                losses["neighbours"] = recipe.neighbour_weight * loss / parts.mask.sum()
        return losses
