"""How a recording's layout, unit and rate stand to those that a model was trained on. Files and streams share it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from emg2speech.arrays import Float64
from emg2speech.dsp import CausalFilter, Interpolator, butterworth
from emg2speech.errors import RecordingError
from emg2speech.preprocessing.channels import models_channels, order_by_name
from emg2speech.preprocessing.drift import Drift
from emg2speech.preprocessing.hum import foreign_lines_hz, measured_lines_hz
from emg2speech.preprocessing.proof import Proof
from emg2speech.preprocessing.steps import InputSpec, Preprocessing, Reference
from emg2speech.recordings import (
    Mended,
    Recording,
    as_numbers,
    check_duration,
    findings,
    is_raw_unit,
    mended,
    microvolts_in,
)

_SLOWEST_RATE = 0.95
_STRONGEST_OWN_HUM = 1.0  # Times the loudest channel's speech.

CausalStep = Reference | CausalFilter | Interpolator


@dataclass(frozen=True)
class Pairing:
    """A recording and the model that it is for. Whatever finds that the two do not fit raises `RecordingError`."""

    recording: Recording
    spec: InputSpec
    preprocessing: Preprocessing
    model: str  # Its name, for messages.

    def prove(self, filtered: Float64, faulty: set[int], *, is_live: bool = False) -> Drift | None:
        """Raise `Misfit` if the signal is unlike the model's training. The drift is known if it has a fingerprint."""
        return Proof(self.named, self.spec, self.preprocessing, self.model, is_live).check(filtered, faulty)

    def findings(self, faults: dict[int, str]) -> list[str]:
        """Of the channels that the model relies on."""
        ignored = self.preprocessing.unused_channels(self.spec) | set(self.spec.unreliable_channels)
        return findings(self.named, {channel: fault for channel, fault in faults.items() if channel not in ignored})

    def causal_steps(self) -> list[CausalStep]:
        """What takes a causal model's input to its rate and through its filters."""
        rate_hz = self.rate_hz()
        model_hz = self.spec.sample_rate_hz
        steps: list[CausalStep] = [self.preprocessing.reference] if self.preprocessing.reference else []
        if rate_hz != model_hz:
            # A linear-phase resampler would add tens of milliseconds of delay. This adds about one.
            anti_alias = butterworth("low", 0.45 * min(rate_hz, model_hz), 6, rate_hz)
            steps += [CausalFilter(anti_alias), Interpolator(rate_hz, model_hz)]
        return [*steps, CausalFilter(*self.preprocessing.designs(rate_hz=model_hz, mains_hz=self.spec.mains_hz))]

    def in_time(self) -> Mended:
        """The model's channels as (samples, channels), all finite, with each sample at its own time."""
        rate_hz = self.rate_hz()
        check_duration(self.seconds(), self.recording.name)
        in_time = mended(self.recording, models_channels(self.recording, self.spec, self.model), rate_hz)
        if as_numbers(self.recording.samples, self.recording.name).dtype.kind == "f":
            check_finite(in_time.samples, self.recording.name)
        return in_time

    def samples(self) -> Float64:
        return self.in_time().samples

    def about(self) -> Recording:
        """What a stream of `samples` needs to know of them. Their channels are in the model's order."""
        recording = self.recording
        return Recording(
            np.empty(0),
            sample_rate=recording.sample_rate,
            units=recording.units,
            mains_hz=recording.mains_hz,
            picked=(),
            name=recording.name,
        )

    def rate_hz(self) -> float:
        recording = self.recording
        model_hz = self.spec.sample_rate_hz
        rate_hz = model_hz if recording.sample_rate is None else recording.sample_rate
        if not _SLOWEST_RATE * model_hz <= rate_hz < math.inf:
            raise RecordingError(
                f"{recording.name} is sampled at {rate_hz:g} Hz, but {self.model} needs the band of its "
                f"{model_hz:g} Hz training data. Record at that rate or above."
            )
        return rate_hz

    def seconds(self) -> float:
        """From the shape alone."""
        recording = self.recording
        length: int = max(as_numbers(recording.samples, recording.name).shape, default=0)
        return length / (recording.sample_rate or self.spec.sample_rate_hz)

    def hum_hz(self, samples: Float64) -> list[float]:
        """The lines to remove before the model's own filters: any that `samples` have, else those of a stated mains."""
        stated_hz = self.recording.mains_hz
        if stated_hz is not None and not 40 <= stated_hz <= 70:
            raise RecordingError(f"{self.recording.name} gives the mains as {stated_hz:g} Hz. It should be 50 or 60.")
        if not self.preprocessing.framing.hears_muscles:
            return []
        rate_hz = self.rate_hz()
        # A model with no fingerprint gets its own mains' hum exactly as its authors' filters leave it.
        usual = self.spec.fingerprint
        strongest_own = _STRONGEST_OWN_HUM * max(usual.loud) / self.voltage_scale() if usual else math.inf
        measured = measured_lines_hz(samples, rate_hz, self.spec.mains_hz, strongest_own)
        if measured or not stated_hz:
            return measured
        return foreign_lines_hz(stated_hz, self.spec.mains_hz, rate_hz)

    def voltage_scale(self) -> float:
        """From the recording's unit to the model's."""
        name = self.recording.name
        unit = self.recording.units
        if unit is None or is_raw_unit(unit):
            return 1.0
        microvolts = microvolts_in(unit)
        if microvolts is None:
            raise RecordingError(f"{name} is in {unit!r}. The known units are nV, uV, mV, V and raw.")
        if self.spec.microvolts_per_unit:
            return microvolts / self.spec.microvolts_per_unit
        # The values stand if the model ignores their scale, or if their level can bear them out.
        if self.preprocessing.keeps_scale and not self.spec.amplitude:
            raise RecordingError(
                f"{name} is in {unit}, but neither the unit nor the level of {self.model}'s training data is known. "
                "If that was saved in the same way, give --units raw."
            )
        return 1.0

    @cached_property
    def named(self) -> Recording:
        """With its names in the model's order."""
        is_matched = order_by_name(self.recording, self.spec, self.model)
        return replace(self.recording, channel_names=self.spec.channel_names) if is_matched else self.recording


def check_finite(signal: Float64, name: str) -> None:
    finite = np.isfinite(signal)
    if not finite.all():
        sample, channel = np.unravel_index(finite.argmin(), finite.shape)
        raise RecordingError(
            f"{name} holds NaN or infinity, first at sample {sample} of channel {channel} (counted from 0). "
            "Fill in or cut out the gaps."
        )
