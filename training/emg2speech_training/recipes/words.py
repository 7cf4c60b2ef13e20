"""The keys of a word model's recipe."""

from typing import Annotated

import msgspec

from emg2speech.preprocessing import Preprocessing
from emg2speech.storage import Count, Index
from emg2speech_export.models.phone_net import PhoneNetConfig
from emg2speech_training.recipes.schedule import NonNegative, Schedule


class WordRecipe(Schedule, frozen=True, kw_only=True):
    model: PhoneNetConfig  # The corpus decides its `rows`, `columns` and `outputs`.
    preprocessing: Preprocessing
    states: Annotated[int, msgspec.Meta(ge=1, le=8)] = 2  # Of each phone, which lasts at least so many frames.
    textgrids: bool = True  # Whether to use those that there are.
    # The model aligns a row that has none, but not at first. For so long, its phones share its frames evenly.
    even_epochs: Index = 3
    linear_epochs: Index = 20  # Or, if most rows have none, they keep a linear model's alignments for so long.
    # With a few sentences, the other layers would learn those sentences and not the electrodes.
    only_first_layer: bool = False
    row_frames: Count = 200
    mixed_precision: bool = False  # bfloat16
    # As `Recipe`'s.
    gain_jitter: NonNegative = 0.3
    stretch: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.2
    mask_share: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.15
    noise: NonNegative = 0.3  # Added to each feature.
