"""Corpora, losses, the trainer and the EMG simulator."""

import emg2speech_engines  # noqa: F401  (turns ONNX Runtime's telemetry off before Piper imports it)
