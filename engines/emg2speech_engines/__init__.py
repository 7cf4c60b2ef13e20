"""Run or build ONNX graphs. This package knows nothing of EMG."""

import os

# ONNX Runtime reads this once, on import. Every other package of ours imports this one first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
