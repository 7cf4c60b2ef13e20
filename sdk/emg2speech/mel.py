"""HiFi-GAN's log-mel spectrogram: what encoders predict and vocoders receive."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from emg2speech.arrays import Float32

SAMPLE_RATE_HZ = 22050
FFT_SIZE = 1024
HOP = 256
BINS = 80
TOP_HZ = 8000
FRAME_RATE_HZ = SAMPLE_RATE_HZ / HOP
SAMPLES_PER_FRAME = 8  # Of EMG, as an encoder reads it.
MARGIN = (FFT_SIZE - HOP) // 2
WINDOW = np.hanning(FFT_SIZE + 1)[:-1].astype(np.float32)
# The scale is linear up to 1000 Hz, and then gains 27 mels for each factor of 6.4.
_MELS_AT_1_KHZ = 15
_MELS_PER_LOG = 27 / math.log(6.4)
_Values = TypeVar("_Values", bound=Any)


def to_mels(hz: _Values, log: Callable[[_Values], _Values]) -> _Values:
    """Slaney's scale, for NumPy or PyTorch with its own `log`."""
    khz: Any = hz / 1000
    mels: _Values = _MELS_AT_1_KHZ * khz.clip(max=1) + _MELS_PER_LOG * log(khz.clip(min=1))
    return mels


TOP_MELS = float(to_mels(np.array(TOP_HZ), np.log))


@cache
def filterbank() -> Float32:
    """Slaney's triangles of equal area, as (FFT bins, mel bins)."""
    mels = np.linspace(0, TOP_MELS, BINS + 2)
    above = np.exp((mels - _MELS_AT_1_KHZ) / _MELS_PER_LOG)
    corners_hz = 1000 * np.where(mels < _MELS_AT_1_KHZ, mels / _MELS_AT_1_KHZ, above)
    bins_hz = np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE_HZ)
    triangles = [np.interp(bins_hz, hz, [0, 2 / (hz[2] - hz[0]), 0]) for hz in sliding_window_view(corners_hz, 3)]
    return np.stack(triangles, axis=1).astype(np.float32)


def stft(padded: Float32) -> NDArray[np.complex64]:
    """(frames, FFT bins) of samples that already have `MARGIN` extra on either side."""
    return np.fft.rfft(sliding_window_view(padded, FFT_SIZE)[::HOP] * WINDOW).astype(np.complex64, copy=False)


def log_mel(samples: Float32) -> Float32:
    """(len(samples) // HOP, BINS) of mono audio at `SAMPLE_RATE_HZ`."""
    magnitude = np.sqrt(np.abs(stft(np.pad(samples, MARGIN, mode="reflect"))) ** 2 + 1e-9)
    result: Float32 = np.log(np.maximum(magnitude @ filterbank(), 1e-5))
    return result
