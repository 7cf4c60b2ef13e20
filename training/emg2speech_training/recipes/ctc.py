"""The keys of the recipes for units and text, and for the decoder of units."""

from typing import Annotated, Any

import msgspec

from emg2speech.bundles import Clusters
from emg2speech.preprocessing import Preprocessing
from emg2speech.storage import Count, Index
from emg2speech_export.models.unit_decoder import UnitDecoderConfig
from emg2speech_training.recipes.schedule import NonNegative, Schedule


class CtcRecipe(Schedule, frozen=True, kw_only=True):
    # The corpus and the targets decide the model's `rows`, `columns` and `outputs`.
    model: Any  # A TdsConfig learns units and phones, and a ResNetConfig learns text.
    preprocessing: Preprocessing
    clusters: Clusters = Clusters()
    unit_weight: NonNegative = 0.8
    phone_weight: NonNegative = 0.1
    consistency_weight: NonNegative = 0.1
    pieces: Count = 1000  # The most that SentencePiece may use.
    jitter: bool = True  # The frames start at a random place.
    join: Count = 1  # Up to so many utterances make one row.
    time_masks: Index = 0
    column_masks: Index = 0
    mixed_precision: bool = False  # bfloat16


class DecoderRecipe(Schedule, frozen=True, kw_only=True):
    model: UnitDecoderConfig
    shards: Count = 1
    error_share: Annotated[float, msgspec.Meta(ge=0, le=0.5)] = 0.25  # Of the units, lost or mistaken on purpose.
