"""What both trainers share: resuming a run's folder, and the learning-rate schedule."""

import hashlib
import math
import re
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import nn

from emg2speech.bundle import sha256
from emg2speech_export.checkpoints.weights import load_dict
from emg2speech_training.errors import TrainingError

# Settings that the first stored runs did not have. While unused they are no part of a run's name, so those runs resume.
_UNUSED = re.compile(rb',"filter_bank":null,"emphasis":0\.0')


def resume(last: Path, *settings: object) -> tuple[str, dict[str, Any] | None]:
    """A name for these settings, and the content of `last` if it was written with the same ones.

    A path among them stands for its file's content.
    """
    try:
        encoded = msgspec.json.encode(settings, enc_hook=sha256)
    except OSError as error:
        raise TrainingError(f"Cannot read {error.filename}: {error.strerror}.") from error
    identity = hashlib.sha256(_UNUSED.sub(b"", encoded)).hexdigest()
    saved = load_dict(last) if last.exists() else None
    if saved and (saved.get("training") or {}).get("identity") != identity:
        raise TrainingError(f"{last.parent} holds a run with another recipe or corpus. Name a new folder.")
    return identity, saved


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
