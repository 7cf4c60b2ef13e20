"""PyTorch models, and their export to bundles."""

from importlib import import_module
from typing import TYPE_CHECKING

import emg2speech_engines  # noqa: F401  (turns ONNX Runtime's telemetry off)

if TYPE_CHECKING:
    from emg2speech.preprocessing import (
        BandPass,
        BandSpectra,
        CausalFrame,
        Covariance,
        EchoDifferences,
        EchoProfiles,
        Frame,
        HighPass,
        InputSpec,
        Log,
        Notch,
        Preprocessing,
        Reference,
        RunningNorm,
        Samples,
        SoftClip,
        UnitPower,
        ZeroChannels,
        ZScore,
    )
    from emg2speech_export.own_module.export import export, preprocess
    from emg2speech_export.own_module.operators import selective_scan, windowed_attention
    from emg2speech_export.torch_engine import load

__all__ = [
    "BandPass",
    "BandSpectra",
    "CausalFrame",
    "Covariance",
    "EchoDifferences",
    "EchoProfiles",
    "Frame",
    "HighPass",
    "InputSpec",
    "Log",
    "Notch",
    "Preprocessing",
    "Reference",
    "RunningNorm",
    "Samples",
    "SoftClip",
    "UnitPower",
    "ZScore",
    "ZeroChannels",
    "export",
    "load",
    "preprocess",
    "selective_scan",
    "windowed_attention",
]

_HOMES = {
    "export": "emg2speech_export.own_module.export",
    "preprocess": "emg2speech_export.own_module.export",
    "selective_scan": "emg2speech_export.own_module.operators",
    "windowed_attention": "emg2speech_export.own_module.operators",
    "load": "emg2speech_export.torch_engine",
}


def __getattr__(name: str) -> object:
    # Imported on first use: `--help` must not wait for PyTorch, and the GPU check runs without ONNX.
    if name in __all__:
        return getattr(import_module(_HOMES.get(name, "emg2speech.preprocessing")), name)
    raise AttributeError(f"module 'emg2speech_export' has no attribute {name!r}")
