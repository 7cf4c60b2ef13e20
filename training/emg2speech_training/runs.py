"""What both trainers share: resuming a run's folder, and the learning-rate schedule."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import Tensor, nn

from emg2speech_export.checkpoints.weights import load_dict
from emg2speech_training.errors import TrainingError


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def resume(last: Path, *settings: object) -> tuple[str, dict[str, Any] | None]:
    """A name for these settings, and the content of `last` if it was written with the same ones."""
    identity = hashlib.sha256(msgspec.json.encode(settings)).hexdigest()
    saved = load_dict(last) if last.exists() else None
    if saved and (saved.get("training") or {}).get("identity") != identity:
        raise TrainingError(f"{last.parent} holds a run with another recipe or corpus. Name a new folder.")
    return identity, saved


def rate_share(progress: float, warmup_share: float) -> float:
    """A straight rise and a straight fall, over a progress of 0 to 1."""
    return min(progress / warmup_share, (1 - progress) / (1 - warmup_share))


def descend(loss: Tensor, model: nn.Module, optimizer: torch.optim.Optimizer, max_gradient_norm: float) -> float:
    optimizer.zero_grad()
    loss.backward()
    if not nn.utils.clip_grad_norm_(model.parameters(), max_gradient_norm).isfinite():
        raise TrainingError("Training diverged: a gradient is not finite. Lower the learning rate.")
    optimizer.step()
    return loss.item()
