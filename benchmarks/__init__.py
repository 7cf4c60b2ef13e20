"""Long and timed checks. Run each as `python -m benchmarks.NAME` from the checkout."""

import emg2speech_engines  # noqa: F401  (turns ONNX Runtime's telemetry off)
