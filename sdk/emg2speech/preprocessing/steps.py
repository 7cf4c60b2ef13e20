"""What a model's recordings are like, and the steps that they go through."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from emg2speech.arrays import Float32, Float64, Floats
from emg2speech.dsp import Design, band_pass, butterworth, notch
from emg2speech.parallel import ONE_CORE, Cores
from emg2speech.preprocessing.activity import Activity
from emg2speech.preprocessing.echoes import EchoDifferences, EchoProfiles
from emg2speech.preprocessing.envelopes import Envelopes
from emg2speech.preprocessing.fingerprint import Fingerprint
from emg2speech.preprocessing.framing import BandSpectra, CausalFrame, Covariance, Frame, Framing, Samples
from emg2speech.preprocessing.scaling import Log, RunningNorm, SoftClip, UnitPower, ZeroChannels, ZScore
from emg2speech.preprocessing.step import Step
from emg2speech.storage import Count, Index, Positive, Schema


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
    channel_names: tuple[str, ...] | None = None
    fingerprint: Fingerprint | None = None


class Reference(Step, frozen=True, kw_only=True, tag="reference"):
    """Subtract this channel, counted from 0, from the others, and drop it. It comes before the other filters."""

    channel: Index

    def design(self, rate_hz: float, mains_hz: float) -> list[Design]:
        return []

    def push(self, samples: Float64) -> Float64:
        out = np.empty((len(samples), samples.shape[1] - 1), order="F")
        index = self.channel
        np.subtract(samples[:, :index], samples[:, index, None], out=out[:, :index])
        np.subtract(samples[:, index + 1 :], samples[:, index, None], out=out[:, index:])
        return out


class Notch(Step, frozen=True, kw_only=True, tag="notch"):
    """Notches at the mains frequency and its multiples."""

    up_to_hz: Annotated[float, msgspec.Meta(ge=0, le=20_000)] = 420.0
    quality: Annotated[float, msgspec.Meta(ge=1, le=1000)] = 30.0

    def design(self, rate_hz: float, mains_hz: float) -> list[Design]:
        centres = (mains_hz * multiple for multiple in range(1, int(self.up_to_hz / mains_hz) + 1))
        return [notch(centre, self.quality, rate_hz) for centre in centres if centre < rate_hz / 2]


class HighPass(Step, frozen=True, kw_only=True, tag="high_pass"):
    """A Butterworth filter against offset and drift."""

    cutoff_hz: Positive = 2.0
    order: Annotated[int, msgspec.Meta(ge=1, le=8)] = 3

    def design(self, rate_hz: float, mains_hz: float) -> list[Design]:
        return [butterworth("high", self.cutoff_hz, self.order, rate_hz)]


class BandPass(Step, frozen=True, kw_only=True, tag="band_pass"):
    """A Butterworth filter around the muscles' band."""

    low_hz: Positive = 80.0
    high_hz: Positive = 1000.0
    order: Annotated[int, msgspec.Meta(ge=1, le=8)] = 3

    def design(self, rate_hz: float, mains_hz: float) -> list[Design]:
        return [band_pass(self.low_hz, self.high_hz, self.order, rate_hz)]


Filter = Reference | Notch | HighPass | BandPass
_Framing = (
    Frame | CausalFrame | Samples | Covariance | BandSpectra | Envelopes | Activity | EchoDifferences | EchoProfiles
)
Feature = _Framing | ZeroChannels | SoftClip | Log | ZScore | RunningNorm | UnitPower


class Preprocessing(Schema, frozen=True, kw_only=True):
    """The defaults are Gaddy and Klein's. Filters see a recording's neighbours; features do not."""

    # Causal filters run forward only, from the first sample's level. The others are zero-phase.
    causal: bool = False
    filters: tuple[Filter, ...] = (Notch(), HighPass())
    features: tuple[Feature, ...] = (Frame(), SoftClip())

    def check(self, spec: InputSpec) -> None:
        """Raise ValueError if these steps cannot run on such input."""
        framings = [step for step in self.features if isinstance(step, Framing)]
        rate_hz = spec.sample_rate_hz
        if len(framings) != 1 or isinstance(self.framing, Frame if self.causal else CausalFrame):
            usual = "causal_frame" if self.causal else "frame"
            raise ValueError(f"preprocessing needs exactly one {usual} step, or one in its place")
        self.framing.check(rate_hz)
        references = [step.channel for step in self.filters if isinstance(step, Reference)]
        if references and (len(references) > 1 or not references[0] < spec.channels > 1):
            raise ValueError(f"there can be one reference, a channel below {spec.channels}: they count from 0")
        for step in self.filters:
            if isinstance(step, HighPass) and step.cutoff_hz >= rate_hz / 2:
                raise ValueError("the high-pass cutoff must be below half the sample rate")
            if isinstance(step, BandPass) and not step.low_hz < step.high_hz < rate_hz / 2:
                raise ValueError(f"the band-pass must rise, and end below half the sample rate of {rate_hz:g} Hz")
        for index, feature in enumerate(self.features):
            self._check_feature(feature, index > self.framing_index, self.channels(spec))
        if (
            spec.channel_names is not None
            and not len(set(spec.channel_names)) == len(spec.channel_names) == spec.channels
        ):
            raise ValueError(f"channel_names must be {spec.channels} different names")
        if spec.fingerprint:
            spec.fingerprint.check(self.channels(spec), rate_hz)

    def _check_feature(self, step: Feature, framed: bool, channels: int) -> None:
        name = step.__struct_config__.tag
        framing = self.framing
        if self.causal and (isinstance(step, Envelopes) or not hasattr(step, "start")):
            raise ValueError(f"{name} needs the whole recording, so it cannot be causal")
        on_samples = not framed or framing.keeps_samples
        if (isinstance(step, ZScore | RunningNorm) and framed) or (isinstance(step, ZeroChannels) and not on_samples):
            raise ValueError(f"{name} must come before {framing.__struct_config__.tag}")
        powers = isinstance(framing, BandSpectra) or (isinstance(framing, Covariance) and framing.diagonal)
        if isinstance(step, Log) and not (framed and powers):
            raise ValueError("log must come after band_spectra or a diagonal covariance")
        if isinstance(step, ZeroChannels) and max(step.channels, default=0) >= channels:
            raise ValueError(f"zero_channels must be below {channels}: they count from 0")

    @property
    def framing_index(self) -> int:
        return next(index for index, step in enumerate(self.features) if isinstance(step, Framing))

    @property
    def framing(self) -> Framing:
        return next(step for step in self.features if isinstance(step, Framing))

    def with_framing(self, **changes: object) -> "Preprocessing":
        """With other values in some fields of its framing."""
        features = list(self.features)
        features[self.framing_index] = msgspec.structs.replace(features[self.framing_index], **changes)
        return msgspec.structs.replace(self, features=tuple(features))

    @property
    def reference(self) -> Reference | None:
        return next((step for step in self.filters if isinstance(step, Reference)), None)

    def channels(self, spec: InputSpec) -> int:
        """How many leave the filters."""
        return spec.channels - bool(self.reference)

    def source_channels(self, spec: InputSpec) -> list[int]:
        """The recording's channel behind each of those."""
        reference = self.reference.channel if self.reference else None
        return [channel for channel in range(spec.channels) if channel != reference]

    def unused_channels(self, spec: InputSpec) -> set[int]:
        """The recording's channels that the model does not read. A reference may well be flat."""
        sources = self.source_channels(spec)
        zeroed = {index for step in self.features if isinstance(step, ZeroChannels) for index in step.channels}
        return set(range(spec.channels)) - {source for index, source in enumerate(sources) if index not in zeroed}

    @property
    def keeps_scale(self) -> bool:
        """Whether a recording's scale reaches the model."""
        scalings = [step for step in self.features if not isinstance(step, Framing | ZeroChannels)]
        return not (scalings and isinstance(scalings[0], ZScore | RunningNorm | UnitPower))

    def frame_shape(self, spec: InputSpec) -> tuple[int, ...]:
        return self.framing.frame_shape(self.channels(spec))

    def frame_rate_hz(self, spec: InputSpec) -> float:
        return self.framing.frame_rate_hz(spec.sample_rate_hz)

    def designs(self, *, rate_hz: float, mains_hz: float) -> list[Design]:
        return [design for step in self.filters for design in step.design(rate_hz, mains_hz)]

    def frames(self, signal: Floats, *, rate_hz: float, cores: Cores = ONE_CORE) -> Float32:
        """A filtered signal through the features. This and the next two may overwrite their input."""
        scaled = self.before_framing(signal, rate_hz=rate_hz)
        return self.after_framing(self.framing(scaled, rate_hz, cores) if len(scaled) else scaled, rate_hz=rate_hz)

    def before_framing(self, signal: Floats, *, rate_hz: float) -> Floats:
        return _scaled(signal, self.features[: self.framing_index], rate_hz)

    def after_framing(self, frames: Floats, *, rate_hz: float) -> Float32:
        return _scaled(frames, self.features[self.framing_index + 1 :], rate_hz).astype(np.float32, copy=False)


def _scaled(values: Floats, steps: Sequence[Feature], rate_hz: float) -> Floats:
    for step in steps:
        if len(values):
            values = step(values, rate_hz)
    return values


def amplitude(filtered: Float64) -> float:
    """The median over the live channels of the mean absolute value, or 0 if none is live."""
    levels = np.array([np.abs(channel).mean() for channel in filtered.T])
    live = levels[levels > 1e-6 * levels.max()]
    return float(np.median(live)) if len(live) else 0.0
