"""Errors of `emg2speech-train`."""

from emg2speech.errors import Emg2SpeechError


class CorpusError(Emg2SpeechError, ValueError):
    """A corpus cannot be read or made."""


class TrainingError(Emg2SpeechError, ValueError):
    """A recipe or a run cannot be used, or training diverged."""
