"""Turn facial EMG into speech."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

import emg2speech_engines  # noqa: F401  (turns ONNX Runtime's telemetry off)
from emg2speech.errors import BundleError, Emg2SpeechError, EngineError, OutputError, RecordingError, TextError

if TYPE_CHECKING:
    from emg2speech.audio import Audio
    from emg2speech.conversation import Conversation
    from emg2speech.recognizer import Recognizer
    from emg2speech.recordings import Recording
    from emg2speech.runtime import Transcript, Word
    from emg2speech.stream import Stream
    from emg2speech.synthesizer import Synthesizer

__all__ = [
    "Audio",
    "BundleError",
    "Conversation",
    "Emg2SpeechError",
    "EngineError",
    "OutputError",
    "Recognizer",
    "Recording",
    "RecordingError",
    "Stream",
    "Synthesizer",
    "TextError",
    "Transcript",
    "Word",
]
# The Hugging Face client reads this once, on import. Export and training import this package before it.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

_MODULES = {"Recording": "recordings", "Transcript": "runtime", "Word": "runtime"}


def __getattr__(name: str) -> object:
    # Imported on first use, so that `emg2speech --help` does not wait for NumPy and ONNX Runtime.
    if name in __all__:
        module = _MODULES.get(name, name.lower())
        return getattr(import_module(f"emg2speech.{module}"), name)
    raise AttributeError(f"module 'emg2speech' has no attribute {name!r}")
