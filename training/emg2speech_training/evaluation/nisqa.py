"""NISQA's estimate of the mean opinion score that listeners would give some speech, from 1 to 5."""

import math
import pickle

import librosa  # noqa: F401  Without it torchmetrics would fail later, and not name our extra.
import torch
from torchmetrics.functional.audio import nisqa

from emg2speech import Audio
from emg2speech_training.errors import TrainingError

_SOURCE = "https://github.com/gabrielmittag/NISQA"


class Nisqa:
    """Making one has torchmetrics download the weights, unless it has them."""

    def __init__(self) -> None:
        advice = f"Save weights/nisqa.tar from {_SOURCE} as {nisqa.NISQA_DIR}/nisqa.tar."
        try:
            _predict(torch.ones(16000), 16000)
        except OSError as error:
            raise TrainingError(f"Cannot get NISQA's weights: {error}. {advice}") from error
        except (pickle.UnpicklingError, EOFError, LookupError, RuntimeError) as error:
            # torchmetrics saves whatever the server sends, even an error page.
            raise TrainingError(f"{nisqa.NISQA_DIR}/nisqa.tar is not NISQA's weights. {advice}") from error

    def score(self, speech: Audio) -> float:
        """NaN if the speech is too short or too long for the model."""
        try:
            return _predict(torch.from_numpy(speech.samples), speech.sample_rate)
        except RuntimeError:
            return math.nan


def _predict(samples: torch.Tensor, rate_hz: int) -> float:
    # The other four outputs are aspects of quality.
    return nisqa.non_intrusive_speech_quality_assessment(samples, rate_hz)[0].item()
