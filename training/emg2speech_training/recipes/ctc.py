"""The keys of the recipes for units and text, and for the decoder of units."""

from typing import Annotated, Any

import msgspec

from emg2speech.bundles import Clusters
from emg2speech.preprocessing import Preprocessing
from emg2speech.storage import Count, Index
from emg2speech_export.models.unit_decoder import UnitDecoderConfig
from emg2speech_training.recipes.schedule import NonNegative, Schedule


class CtcRecipe(Schedule, frozen=True, kw_only=True):
    # The network's sizes. The family "tds" learns units and phones, and "resnet" learns text. The corpus and the
    # targets decide `rows`, `columns` and `outputs`.
    model: Any
    preprocessing: Preprocessing  # The filters and the features that turn a recording into frames.
    clusters: Clusters = Clusters()  # What turns a text into units: a Piper voice, a speech model and its layer.
    unit_weight: NonNegative = 0.8  # Of the CTC loss on units.
    phone_weight: NonNegative = 0.1  # Of the CTC loss on phones.
    consistency_weight: NonNegative = 0.1  # Of the loss that makes the units agree with the phones.
    pieces: Count = 1000  # The most pieces of text that SentencePiece may learn.
    jitter: bool = True  # Whether a row's frames start at a new random place in each epoch.
    join: Count = 1  # Up to so many utterances, and 15 s, are put end to end as one row.
    time_masks: Index = 0  # How many spans of a row, each of up to 50 ms, are set to zero.
    column_masks: Index = 0  # How many bands of a row's columns, each of up to a tenth, are set to zero.
    mixed_precision: bool = False  # Whether to compute in bfloat16, on a GPU or on a processor that has it.
    # The rows in one step, taken at random. With 0, rows of like length fill `batch_frames`, which is always a limit.
    batch_rows: Index = 0
    # The path of textlesslib's k-means, to learn its units. If empty, the clusters are fitted to the corpus's text.
    kmeans: str = ""


class DecoderRecipe(Schedule, frozen=True, kw_only=True):
    model: UnitDecoderConfig  # The network's sizes.
    shards: Count = 1  # The parts of a batch that processes share out.
    # The mean share of the units that are dropped or swapped on purpose, as an encoder would.
    error_share: Annotated[float, msgspec.Meta(ge=0, le=0.5)] = 0.25
