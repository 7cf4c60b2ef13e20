"""The keys of a recipe that learns from recorded speech."""

from typing import Annotated

import msgspec

from emg2speech.storage import Count, Positive
from emg2speech_export.models.config import EncoderConfig
from emg2speech_training.recipes.schedule import NonNegative, Schedule


class Recipe(Schedule, frozen=True, kw_only=True):
    # The corpus decides its `channels` and `phones`.
    model: EncoderConfig
    # A batch is whole utterances, joined end to end and cut into rows.
    row_frames: Count
    # Gaddy's values.
    weight_decay: NonNegative = 1e-7
    max_gradient_norm: Positive = 0.5
    phone_weight: NonNegative = 0.5
    lyapunov_weight: NonNegative = 0.0
    dfa_weight: NonNegative = 0.0
    chaos_from_epoch: Count = 10
    silent: bool = True  # Whether to train on silent rows too.
    mixed_precision: bool = False  # bfloat16
    # The input moves left by up to this many samples at random.
    max_shift: Annotated[int, msgspec.Meta(ge=0, le=7)] = 7
    # The standard deviation of each channel's random log gain.
    gain_jitter: NonNegative = 0.0
    # Utterances are made slower or faster by up to this much, on a log scale.
    stretch: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0
    # The share of each channel that is blanked.
    mask_share: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.0
