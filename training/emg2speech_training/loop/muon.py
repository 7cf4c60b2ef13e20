"""Muon for the hidden matrices and AdamW for the rest, as one optimiser."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn


def suits_muon(name: str, parameter: nn.Parameter) -> bool:
    """Muon evens out a step's singular values, which suits only a map from hidden features to hidden features."""
    return parameter.ndim == 2 and name.endswith("weight") and not any(part in name for part in ("head", "embedding"))


class WithMuon(torch.optim.Optimizer):
    """It owns both optimisers' groups and state, so it is saved and loaded like any other."""

    def __init__(self, rest: torch.optim.Optimizer, matrices: Sequence[nn.Parameter], weight_decay: float) -> None:
        self._rest = rest
        # Scaled to the size of AdamW's steps, so that both take one learning rate.
        self._muon = torch.optim.Muon(matrices, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw")
        super().__init__([*rest.param_groups, *self._muon.param_groups], {})

    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for part, groups in ((self._rest, self.param_groups[:-1]), (self._muon, self.param_groups[-1:])):
            part.param_groups = groups
            part.state = self.state
            part.step()
