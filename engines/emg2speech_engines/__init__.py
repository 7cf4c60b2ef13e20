"""Run or build ONNX graphs. This package knows nothing of EMG."""

import os
import sys

# ONNX Runtime reads this once, on import. Every other package of ours imports this one first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# OpenVINO sends usage events through this module, and nothing if it cannot import it.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
