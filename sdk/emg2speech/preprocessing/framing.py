"""The preprocessing steps that cut (samples, channels) into frames. A model has exactly one."""

import math
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from emg2speech import mel
from emg2speech.arrays import Float32, Float64, Floats
from emg2speech.dsp import Interpolator, interpolate
from emg2speech.mel import SAMPLES_PER_FRAME
from emg2speech.parallel import ONE_CORE, Cores
from emg2speech.preprocessing.step import Step
from emg2speech.storage import Positive

_Seconds = Annotated[float, msgspec.Meta(ge=0.002, le=1)]
_BLOCK_FRAMES = 64


class Framing(Step, frozen=True):
    # Whether a frame is a run of samples, and not a statistic of them.
    keeps_samples: ClassVar[bool] = False
    # Whether the signal itself decides where frames start, so that dropping a few first samples moves nothing.
    finds_its_start: ClassVar[bool] = False
    # Whether the signal is EMG, with a muscle's spectrum and the hum of the mains.
    hears_muscles: ClassVar[bool] = True

    def __call__(self, signal: Floats, rate_hz: float, cores: Cores = ONE_CORE) -> Floats:
        raise NotImplementedError

    def check(self, rate_hz: float) -> None:
        """Raise ValueError if it cannot run at this rate."""

    def frame_shape(self, channels: int) -> tuple[int, ...]:
        return SAMPLES_PER_FRAME, channels

    def frame_rate_hz(self, rate_hz: float) -> float:
        return mel.FRAME_RATE_HZ

    def shortest_seconds(self, rate_hz: float) -> float:
        """The least signal that gives a frame."""
        return 0.035

    def delay_seconds(self, rate_hz: float) -> float | None:
        """How long a frame's first sample waits for the frame, or None if this step cannot stream."""
        return None

    def sizes(self, rate_hz: float) -> tuple[int, int]:
        """The samples that the first frame needs, and that each further one does."""
        return round(self.shortest_seconds(rate_hz) * rate_hz), round(rate_hz / self.frame_rate_hz(rate_hz))

    def carrier(self, samples: int, rate_hz: float) -> Float64:
        """What the rig itself plays into every channel, as (samples, 1)."""
        return np.zeros((samples, 1))

    def ready_made(self, array: NDArray[Any], channels: int) -> NDArray[Any] | None:
        """If a recording's array is this step's output already: that, with each frame flat."""
        return None

    def channels_behind(self, columns: int) -> int:
        """How many channels made a recording that is so wide, and may be ready made."""
        return columns


class Frame(Framing, frozen=True, kw_only=True, tag="frame"):
    """Interpolate to eight samples a mel frame, and keep the frames that Gaddy and Klein's training kept."""

    keeps_samples = True
    rate_hz: Annotated[float, msgspec.Meta(ge=1, le=20_000)] = 689.06
    # They counted frames as windows of 16 samples, 6 apart, at this rate.
    counting_rate_hz: Annotated[float, msgspec.Meta(ge=1, le=20_000)] = 516.79

    def count(self, samples: int, rate_hz: float) -> int:
        times = math.ceil((samples - 1) / rate_hz / (1 / self.counting_rate_hz))
        return max(0, 1 + (times - 16) // 6)

    def __call__(self, signal: Floats, rate_hz: float, cores: Cores = ONE_CORE) -> Float64:
        count = self.count(len(signal), rate_hz)
        wanted = np.arange(SAMPLES_PER_FRAME, SAMPLES_PER_FRAME * (count + 1), dtype=np.float64)
        wanted *= rate_hz / self.rate_hz
        return interpolate(signal, wanted).reshape(count, SAMPLES_PER_FRAME, signal.shape[1])


class _Runs(Framing, frozen=True):
    """Interpolate to so many samples a frame, from the first sample to the last whole frame."""

    keeps_samples = True

    def delay_seconds(self, rate_hz: float) -> float:
        # Interpolating a frame's last sample needs the next input sample.
        return (1 - 1 / self.frame_shape(1)[0]) / self.frame_rate_hz(rate_hz) + 1 / rate_hz

    def start(self, rate_hz: float) -> Callable[[Floats], Floats]:
        samples = self.frame_shape(1)[0]
        interpolator = Interpolator(rate_hz, samples * self.frame_rate_hz(rate_hz), samples)
        return lambda signal: interpolator.push(signal).reshape(-1, samples, signal.shape[1])

    def __call__(self, signal: Floats, rate_hz: float, cores: Cores = ONE_CORE) -> Floats:
        return self.start(rate_hz)(signal)


class CausalFrame(_Runs, frozen=True, kw_only=True, tag="causal_frame"):
    """Exactly eight samples a mel frame."""


class Samples(_Runs, frozen=True, kw_only=True, tag="samples"):
    """The signal at `rate_hz`, which by default makes `per_frame` samples last one mel frame."""

    per_frame: Annotated[int, msgspec.Meta(ge=1, le=4096)]
    rate_hz: Annotated[float, msgspec.Meta(ge=50, le=200_000)] | None = None

    def frame_shape(self, channels: int) -> tuple[int, ...]:
        return self.per_frame, channels

    def frame_rate_hz(self, rate_hz: float) -> float:
        return self.rate_hz / self.per_frame if self.rate_hz else mel.FRAME_RATE_HZ

    def shortest_seconds(self, rate_hz: float) -> float:
        return max(super().shortest_seconds(rate_hz), 1 / self.frame_rate_hz(rate_hz) + 2 / rate_hz)


class _Windows(Framing, frozen=True, kw_only=True):
    """A statistic of each window, with no padding or taper."""

    window_seconds: _Seconds = 0.025
    hop_seconds: _Seconds = 0.02

    def sizes(self, rate_hz: float) -> tuple[int, int]:
        return round(self.window_seconds * rate_hz), round(self.hop_seconds * rate_hz)

    def check(self, rate_hz: float) -> None:
        window, hop = self.sizes(rate_hz)
        if not 2 <= hop <= window:
            raise ValueError("the hop must be at least two samples, and no longer than the window")

    def frame_rate_hz(self, rate_hz: float) -> float:
        return rate_hz / self.sizes(rate_hz)[1]

    def shortest_seconds(self, rate_hz: float) -> float:
        return self.sizes(rate_hz)[0] / rate_hz

    def delay_seconds(self, rate_hz: float) -> float:
        return self.shortest_seconds(rate_hz)

    def start(self, rate_hz: float) -> Callable[[Floats], Floats]:
        held: list[Floats] = []

        def push(samples: Floats) -> Floats:
            signal = np.concatenate([*held, samples])
            frames = self(signal, rate_hz)
            held[:] = [signal[len(frames) * self.sizes(rate_hz)[1] :].copy()]
            return frames

        return push

    def __call__(self, signal: Floats, rate_hz: float, cores: Cores = ONE_CORE) -> Float32:
        window, hop = self.sizes(rate_hz)
        out = np.empty((max(0, (len(signal) - window) // hop + 1), *self.frame_shape(signal.shape[1])), np.float32)

        def run(first: int) -> None:
            block = signal[first * hop : (first + _BLOCK_FRAMES - 1) * hop + window].astype(np.float32, copy=False)
            out[first : first + _BLOCK_FRAMES] = self.of(sliding_window_view(block, window, axis=0)[::hop], rate_hz)

        cores.for_each(run, range(0, len(out), _BLOCK_FRAMES))
        return out

    def of(self, windows: Float32, rate_hz: float) -> Floats:
        """From (frames, channels, samples)."""
        raise NotImplementedError


class Covariance(_Windows, frozen=True, kw_only=True, tag="covariance"):
    """The channels' covariance, shrunk towards their mean power. Its `diagonal` alone is each channel's power."""

    shrinkage: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.1
    diagonal: bool = False

    def frame_shape(self, channels: int) -> tuple[int, ...]:
        return channels, 1 if self.diagonal else channels

    def of(self, windows: Float32, rate_hz: float) -> Floats:
        out: Floats = np.einsum("fcs,fcs->fc", windows, windows)[:, :, None] if self.diagonal else windows @ windows.mT
        out *= (1 - self.shrinkage) / (windows.shape[2] - 1)
        powers = out[:, :, 0] if self.diagonal else np.einsum("fcc->fc", out)
        powers += np.einsum("fc->f", powers)[:, None] * (self.shrinkage / (1 - self.shrinkage) / windows.shape[1])
        return out


class BandSpectra(_Windows, frozen=True, kw_only=True, tag="band_spectra"):
    """Each channel's mean power in bands of equal width."""

    bands: Annotated[int, msgspec.Meta(ge=1, le=256)] = 31
    low_hz: Positive = 80.0
    high_hz: Positive = 1000.0

    def check(self, rate_hz: float) -> None:
        super().check(rate_hz)
        if not self.low_hz < self.high_hz <= rate_hz / 2:
            raise ValueError("the bands must rise, and end at or below half the sample rate")

    def frame_shape(self, channels: int) -> tuple[int, ...]:
        return channels, self.bands

    def of(self, windows: Float32, rate_hz: float) -> Floats:
        # A band may be narrower than the window resolves, so the spectrum is read where the bands are.
        size = windows.shape[2]
        span_hz = self.high_hz - self.low_hz
        count = self.bands * math.ceil(span_hz / self.bands * size / rate_hz)
        hz = self.low_hz + span_hz * (np.arange(count) + 0.5) / count
        waves = np.exp(2j * np.pi / rate_hz * np.outer(np.arange(size), hz)).astype(np.complex64).view(np.float32)
        parts = (windows @ waves).reshape(*windows.shape[:2], self.bands, -1)
        powers: Floats = np.einsum("fcbp,fcbp->fcb", parts, parts) * (self.bands / count / size)
        return powers
