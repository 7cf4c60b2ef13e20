"""The recipe of a person's own voice."""

from emg2speech.storage import Count
from emg2speech_export.models.unit_decoder import VoiceConfig
from emg2speech_training.recipes.schedule import Schedule


class VoiceRecipe(Schedule, frozen=True, kw_only=True):
    model: VoiceConfig  # The decoder's sizes.
    shards: Count = 1
    textgrids: bool = True  # Without them, a linear model finds where the phones lie.
