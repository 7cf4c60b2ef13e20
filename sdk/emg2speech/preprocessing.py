"""From raw EMG to the frames that an encoder reads. Training and inference both run this code."""

import math
from collections.abc import Callable
from typing import Annotated

import msgspec
import numpy as np

from emg2speech import causal, iir, mel
from emg2speech.arrays import Float32, Float64
from emg2speech.mel import SAMPLES_PER_FRAME
from emg2speech.schema import Count, Index, Positive, Schema


class InputSpec(Schema, frozen=True, kw_only=True):
    """The recordings that a model was trained on."""

    channels: Count
    sample_rate_hz: Annotated[float, msgspec.Meta(ge=50, le=1_000_000)]
    microvolts_per_unit: Positive | None = None
    mains_hz: Annotated[float, msgspec.Meta(ge=40, le=70)] = 60.0
    # The usual `amplitude` of a filtered recording, if it was measured.
    amplitude: Positive | None = None
    # Channels that were often flat or saturated in training, so that it is no news if they are again.
    unreliable_channels: tuple[Index, ...] = ()
    simulated: bool = False


class _Step(Schema, frozen=True, tag_field="step"):
    pass


class Notch(_Step, frozen=True, kw_only=True, tag="notch"):
    """Notches at the mains frequency and its multiples."""

    up_to_hz: Annotated[float, msgspec.Meta(ge=0, le=20_000)] = 420.0
    quality: Annotated[float, msgspec.Meta(ge=1, le=1000)] = 30.0

    def design(self, rate_hz: float, mains_hz: float) -> list[iir.Design]:
        centres = (mains_hz * multiple for multiple in range(1, int(self.up_to_hz / mains_hz) + 1))
        return [iir.notch(centre, self.quality, rate_hz) for centre in centres if centre < rate_hz / 2]


class HighPass(_Step, frozen=True, kw_only=True, tag="high_pass"):
    """A Butterworth filter against offset and drift."""

    cutoff_hz: Positive = 2.0
    order: Annotated[int, msgspec.Meta(ge=1, le=8)] = 3

    def design(self, rate_hz: float, mains_hz: float) -> list[iir.Design]:
        return [iir.butterworth("high", self.cutoff_hz, self.order, rate_hz)]


class Frame(_Step, frozen=True, kw_only=True, tag="frame"):
    """Interpolate to eight samples a mel frame, and keep the frames that Gaddy and Klein's training kept."""

    rate_hz: Annotated[float, msgspec.Meta(ge=1, le=20_000)] = 689.06
    # They counted frames as windows of 16 samples, 6 apart, at this rate.
    counting_rate_hz: Annotated[float, msgspec.Meta(ge=1, le=20_000)] = 516.79

    def count(self, samples: int, rate_hz: float) -> int:
        times = math.ceil((samples - 1) / rate_hz / (1 / self.counting_rate_hz))
        return max(0, 1 + (times - 16) // 6)

    def __call__(self, signal: Float64, rate_hz: float) -> Float64:
        count = self.count(len(signal), rate_hz)
        wanted = np.arange(SAMPLES_PER_FRAME, SAMPLES_PER_FRAME * (count + 1), dtype=np.float64) * (
            rate_hz / self.rate_hz
        )
        return causal.interpolate(signal, wanted).reshape(count, SAMPLES_PER_FRAME, signal.shape[1])


class CausalFrame(_Step, frozen=True, kw_only=True, tag="causal_frame"):
    """Interpolate to exactly eight samples a mel frame, from the first sample to the last whole frame."""

    def start(self, rate_hz: float) -> Callable[[Float64], Float64]:
        interpolator = causal.Interpolator(rate_hz, SAMPLES_PER_FRAME * mel.FRAME_RATE_HZ, SAMPLES_PER_FRAME)
        return lambda signal: interpolator.push(signal).reshape(-1, SAMPLES_PER_FRAME, signal.shape[1])

    def __call__(self, signal: Float64, rate_hz: float) -> Float64:
        return self.start(rate_hz)(signal)


class ZeroChannels(_Step, frozen=True, kw_only=True, tag="zero_channels"):
    """Silence the channels that training left out, counted from 0."""

    channels: tuple[Index, ...]

    def __call__(self, signal: Float64, rate_hz: float) -> Float64:
        signal[..., list(self.channels)] = 0
        return signal


class SoftClip(_Step, frozen=True, kw_only=True, tag="soft_clip"):
    """limit * tanh(gain * x / limit)"""

    gain: Positive = 0.05
    limit: Positive = 50.0

    def __call__(self, signal: Float64, rate_hz: float) -> Float64:
        signal *= self.gain / self.limit
        np.tanh(signal, out=signal)
        signal *= self.limit
        return signal


class Preprocessing(Schema, frozen=True, kw_only=True):
    """The defaults are Gaddy and Klein's. Filters see a recording's neighbours; features do not."""

    # Causal filters run forward only, from the first sample's level. The others are zero-phase.
    causal: bool = False
    filters: tuple[Notch | HighPass, ...] = (Notch(), HighPass())
    features: tuple[Frame | CausalFrame | ZeroChannels | SoftClip, ...] = (Frame(), SoftClip())

    def check(self, spec: InputSpec) -> None:
        """Raise ValueError if these steps cannot run on such input."""
        framing = [type(step) for step in self.features if isinstance(step, Frame | CausalFrame)]
        if framing != [CausalFrame if self.causal else Frame]:
            raise ValueError(f"preprocessing needs exactly one {'causal_' * self.causal}frame step")
        for step in (*self.filters, *self.features):
            if isinstance(step, HighPass) and step.cutoff_hz >= spec.sample_rate_hz / 2:
                raise ValueError("the high-pass cutoff must be below half the sample rate")
            if isinstance(step, ZeroChannels) and max(step.channels, default=0) >= spec.channels:
                raise ValueError(f"zero_channels must be below {spec.channels}: they count from 0")

    def designs(self, *, rate_hz: float, mains_hz: float) -> list[iir.Design]:
        return [design for step in self.filters for design in step.design(rate_hz, mains_hz)]

    def frames(self, filtered: Float64, *, rate_hz: float) -> Float32:
        """(frames, SAMPLES_PER_FRAME, channels). It may overwrite `filtered`."""
        for step in self.features:
            filtered = step(filtered, rate_hz)
        return filtered.astype(np.float32)


def amplitude(filtered: Float64) -> float:
    """The median over the live channels of the mean absolute value, or 0 if none is live."""
    levels = np.array([np.abs(channel).mean() for channel in filtered.T])
    live = levels[levels > 1e-6 * levels.max()]
    return float(np.median(live)) if len(live) else 0.0
