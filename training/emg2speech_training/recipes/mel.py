"""The keys of a recipe that learns from recorded speech."""

from typing import Annotated, Literal

import msgspec

from emg2speech.storage import Count, Positive
from emg2speech_export.models.config import EncoderConfig
from emg2speech_training.recipes.schedule import NonNegative, Schedule


class Recipe(Schedule, frozen=True, kw_only=True):
    model: EncoderConfig  # The encoder's sizes.
    row_frames: Count  # A batch is whole utterances, joined end to end and cut into rows of at most so many frames.
    weight_decay: NonNegative = 1e-7  # The weight decay of matrices and kernels.
    max_gradient_norm: Positive = 0.5  # A longer gradient is scaled down to this.
    # What log-mels are divided by before their distance is taken. "corpus" is their own standard deviation.
    # With --init, the checkpoint's stays.
    mel_std: Positive | Literal["corpus"] = "corpus"
    phone_weight: NonNegative = 0.5  # The weight of the phone loss, beside the mel distance's 1.
    lyapunov_weight: NonNegative = 0.0  # The weight of the Lyapunov loss.
    dfa_weight: NonNegative = 0.0  # The weight of the detrended fluctuation loss.
    chaos_from_epoch: Count = 10  # The first epoch with the Lyapunov and fluctuation losses, counted from 1.
    silent: bool = True  # Whether to train on silent rows too.
    mixed_precision: bool = False  # Whether to compute in bfloat16, on a GPU or on a processor that has it.
    # The EMG moves earlier by a random number of samples, up to this many. A frame has 8.
    max_shift: Annotated[int, msgspec.Meta(ge=0, le=7)] = 7
    gain_jitter: NonNegative = 0.0  # The standard deviation of the logarithm of each channel's random gain.
    # Utterances are made slower or faster at random. This is the largest logarithm of the factor.
    stretch: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0
    # The share of each channel that is set to zero at random, in spans of 70 ms.
    mask_share: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.0
