"""The keys of a word model's recipe."""

from typing import Annotated

import msgspec

from emg2speech.preprocessing import Preprocessing
from emg2speech.storage import Count, Index
from emg2speech_export.models.phone_net import PhoneNetConfig
from emg2speech_training.recipes.schedule import NonNegative, Schedule


class WordRecipe(Schedule, frozen=True, kw_only=True):
    model: PhoneNetConfig  # The networks.
    preprocessing: Preprocessing  # It must end in `activity`.
    states: Annotated[int, msgspec.Meta(ge=1, le=8)] = 2  # Of each phone, which lasts at least so many frames.
    # Of the loss on the phone before and the phone after. With 0 they are not predicted. Else `states` must be 2.
    neighbour_weight: NonNegative = 0.0
    neighbour_share: NonNegative = 0.6  # How much those neighbours count in the scores that the search reads.
    textgrids: bool = True  # Whether to use the TextGrids that there are.
    # For so many epochs, the phones of a row with no TextGrid share its frames evenly. Then the model aligns it.
    even_epochs: Index = 3
    # In place of that, if most rows have no TextGrid: the epochs for which they keep a linear model's alignments.
    linear_epochs: Index = 20
    # Train only the layers that read the electrodes. On a few sentences, the others would learn those sentences.
    only_first_layer: bool = False
    row_frames: Count = 200  # A batch is utterances end to end, cut into rows of this length.
    mixed_precision: bool = False  # Whether to compute in bfloat16, on a GPU or on a processor that has it.
    gain_jitter: NonNegative = 0.3  # The standard deviation of each electrode's random log gain.
    stretch: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.2  # The most that speed changes, on a log scale.
    mask_share: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.15  # The share of each electrode that is blanked.
    noise: NonNegative = 0.3  # The standard deviation of the noise that is added to each feature.
    summary_noise: NonNegative = 0.7  # The same, for a recording's summary.

    def __post_init__(self) -> None:
        if self.neighbour_weight and self.states != 2:
            raise ValueError("with a neighbour_weight, states must be 2")
