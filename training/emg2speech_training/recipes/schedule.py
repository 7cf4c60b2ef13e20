"""The keys that every recipe has."""

from typing import Annotated

import msgspec

from emg2speech.storage import Count, Positive, Schema

NonNegative = Annotated[float, msgspec.Meta(ge=0)]
_Share = Annotated[float, msgspec.Meta(gt=0, lt=1)]


class Schedule(Schema, frozen=True, kw_only=True):
    epochs: Count
    batch_frames: Count
    # The parts of a batch that processes share out. It must be a multiple of their number.
    shards: Count = 2
    learning_rate: Positive
    warmup_share: _Share = 0.05
    weight_decay: NonNegative = 1e-4
    max_gradient_norm: Positive = 1.0
    # Held out of the training rows when the corpus has no validation rows.
    validation_share: _Share = 0.05
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
