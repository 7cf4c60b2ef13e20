"""What counts as the same output as PyTorch's."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from emg2speech import mel
from emg2speech.arrays import Float32

_MEASURES = {"mel": "log-mel", "scores": "log-probability", "features": "feature"}


@dataclass(frozen=True)
class Agreement:
    measure: str
    error: float
    limit: float

    def __bool__(self) -> bool:
        return self.error <= self.limit  # False for NaN.

    def __str__(self) -> str:
        return f"{self.measure} {self.error:.2g} (limit {self.limit:g})"


def worst(results: Iterable[Agreement]) -> Agreement:
    return max(results, key=lambda result: (not result, result.error))


def compare(found: Float32, expected: Float32, *, output: str, full_precision: bool) -> Agreement:
    if found.shape != expected.shape:
        return Agreement(f"shape {found.shape} for {expected.shape}, so error", np.inf, 0)
    if output != "audio":
        error = np.abs(found - expected)
        name = _MEASURES[output]
        if full_precision:
            return Agreement(f"largest {name} error", float(error.max()), 2e-3)
        return Agreement(f"mean {name} error", float(error.mean()), 0.03)
    if full_precision:
        # A signal-to-noise ratio of 60 dB.
        noise = np.linalg.norm(found - expected) / (np.linalg.norm(expected) + 1e-20)
        return Agreement("relative waveform error", float(noise), 1e-3)
    # With fewer bits the phase drifts, which nobody hears, so the waveforms cannot be compared.
    error = np.abs(mel.log_mel(found.ravel()) - mel.log_mel(expected.ravel()))
    return Agreement("mean log-mel error of the audio", float(error.mean()), 0.05)
