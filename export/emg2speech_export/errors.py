"""Errors of `emg2speech-export`."""

from emg2speech.errors import Emg2SpeechError


class CheckpointError(Emg2SpeechError, ValueError):
    """A checkpoint, vocoder or settings file cannot be read or does not fit."""


class ExportError(Emg2SpeechError, RuntimeError):
    """A graph disagrees with PyTorch, or an engine cannot be built."""
