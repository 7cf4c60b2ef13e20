"""The learning-rate schedule, and one step of an optimiser."""

import math

import torch
from torch import nn

from emg2speech_training.errors import TrainingError


def rate_share(progress: float, warmup_share: float) -> float:
    """A straight rise and a straight fall, over a progress of 0 to 1."""
    return min(progress / warmup_share, (1 - progress) / (1 - warmup_share))


def descend(optimizer: torch.optim.Optimizer, learning_rate: float, max_gradient_norm: float = math.inf) -> None:
    """Apply the gradients that have gathered, and clear them. A group's `speed` multiplies its rate."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    if not nn.utils.clip_grad_norm_(parameters, max_gradient_norm).isfinite():
        raise TrainingError("Training diverged: a gradient is not finite. Lower the learning rate.")
    for group in optimizer.param_groups:
        group["lr"] = learning_rate * group.get("speed", 1)
    optimizer.step()
    optimizer.zero_grad()
