"""The keys that every recipe has."""

from typing import Annotated, Literal

import msgspec

from emg2speech.storage import Count, Positive, Schema

NonNegative = Annotated[float, msgspec.Meta(ge=0)]
_Share = Annotated[float, msgspec.Meta(gt=0, lt=1)]


class Schedule(Schema, frozen=True, kw_only=True):
    epochs: Count  # Passes over the training rows.
    batch_frames: Count  # The frames in one step of the optimiser.
    # The parts of a batch that processes share out. It must be a multiple of their number.
    shards: Count = 2
    # Adam adds the weight decay to the gradient. AdamW applies it to the weights.
    # "muon" trains the hidden linear layers with Muon, and the rest with AdamW.
    optimizer: Literal["adamw", "adam", "muon"] = "adamw"
    betas: tuple[_Share, _Share] = (0.9, 0.999)  # How slowly the optimiser's two averages move.
    learning_rate: Positive  # The highest. It rises in a straight line, and then falls to 0 in another.
    warmup_share: _Share = 0.05  # The share of the run in which it rises.
    weight_decay: NonNegative = 1e-4  # On matrices and kernels only.
    max_gradient_norm: Positive = 1.0  # A longer gradient is scaled down to this.
    # The share of the sentences that is held out when the corpus has no validation rows.
    validation_share: _Share = 0.05
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0  # Of the first weights, the held-out sentences and the batches.
