"""The recipe of a person's own voice."""

from emg2speech.storage import Count
from emg2speech_export.models.unit_decoder import VoiceConfig
from emg2speech_training.recipes.schedule import Schedule


class VoiceRecipe(Schedule, frozen=True, kw_only=True):
    model: VoiceConfig  # The decoder's sizes.
    shards: Count = 1
    # Whether to take the phones' timings from TextGrids. Without them, a linear model finds the timings.
    textgrids: bool = True
