"""Bring a recording to the layout, unit and rate that a model was trained on, or say why that cannot be."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np
import soxr

from emg2speech.arrays import Float64
from emg2speech.dsp import CausalFilter, Interpolator, butterworth, filter_zero_phase
from emg2speech.errors import RecordingError
from emg2speech.parallel import ONE_CORE, Cores
from emg2speech.preprocessing.channels import models_channels, order_by_name
from emg2speech.preprocessing.drift import Drift
from emg2speech.preprocessing.hum import foreign_lines_hz, measured_lines_hz, settled_notches
from emg2speech.preprocessing.neighbours import joins
from emg2speech.preprocessing.proof import Proof
from emg2speech.preprocessing.results import Filtered, Preprocessed
from emg2speech.preprocessing.steps import InputSpec, Preprocessing, Reference
from emg2speech.recordings import (
    Mended,
    Recording,
    as_numbers,
    check_duration,
    faulty_channels,
    findings,
    is_raw_unit,
    mended,
    microvolts_in,
)

_SLOWEST_RATE = 0.95
_STRONGEST_OWN_HUM = 1.0  # Times the loudest channel's speech.

CausalStep = Reference | CausalFilter | Interpolator


@dataclass(frozen=True)
class Feed:
    """A recording on its way into a model. Whatever finds that the two do not fit raises `RecordingError`."""

    recording: Recording
    spec: InputSpec
    preprocessing: Preprocessing
    model: str  # Its name, for messages.

    def preprocessed(self, cores: Cores = ONE_CORE) -> Preprocessed:
        spec = self.spec
        ready = self._ready_made_frames()
        if ready is not None:
            return Preprocessed(self.preprocessing.after_framing(ready, rate_hz=spec.sample_rate_hz), ())
        filtered = self.filtered(cores)
        drift = self.prove(filtered.recorded, filtered.faulty)
        try:
            frames = self.preprocessing.frames(filtered.signal, rate_hz=spec.sample_rate_hz, cores=cores)
        except RecordingError as error:
            raise RecordingError(f"{self.recording.name}: {error}") from error
        if not len(frames):
            raise self._too_short(len(filtered.signal) / spec.sample_rate_hz)
        gaps = filtered.gaps if self.preprocessing.framing.keeps_samples else ()
        return Preprocessed(frames, filtered.warnings, gaps, tuple(filtered.hum_hz), drift)

    def filtered(self, cores: Cores = ONE_CORE) -> Filtered:
        return self._filtered(self.in_time(), cores)

    def proven_in_time(self) -> Mended:
        """`in_time`, of a recording that fits the model."""
        in_time = self.in_time()
        filtered = self._filtered(in_time, ONE_CORE)
        self.prove(filtered.recorded, filtered.faulty)
        return in_time

    def _filtered(self, in_time: Mended, cores: Cores) -> Filtered:
        rate_hz = self.rate_hz()
        scale = self.voltage_scale()
        signal = in_time.samples
        self._check_content(signal, rate_hz)
        recorded = _without(signal, in_time.long_gaps, 1)
        faults = faulty_channels(recorded)
        hum_hz = self.hum_hz(recorded)

        signal, own = self._with_neighbours(signal)
        if hum_hz:
            signal = settled_notches(hum_hz, signal, rate_hz).push(signal)
        ratio = self.spec.sample_rate_hz / rate_hz
        signal = self._through_filters(signal, cores)[round(own.start * ratio) : round(own.stop * ratio)]
        if scale != 1:
            signal *= scale
        return Filtered(
            signal=signal,
            recorded=_without(signal, in_time.long_gaps, ratio),
            gaps=tuple((start / rate_hz, stop / rate_hz) for start, stop in in_time.long_gaps),
            faulty=set(faults),
            hum_hz=hum_hz,
            warnings=(*self.findings(faults), *in_time.notes),
        )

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
        return foreign_lines_hz(stated_hz, self.spec.mains_hz, rate_hz) if stated_hz and not measured else measured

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

    def _check_content(self, signal: Float64, rate_hz: float) -> None:
        if len(signal) < round(self.preprocessing.framing.shortest_seconds(self.spec.sample_rate_hz) * rate_hz):
            raise self._too_short(len(signal) / rate_hz)
        if all((channel == channel[0]).all() for channel in signal.T):
            raise RecordingError(f"{self.recording.name} is flat on every channel. Check the electrodes and the file.")

    def _through_filters(self, signal: Float64, cores: Cores) -> Float64:
        if self.preprocessing.causal:
            for step in self.causal_steps():
                signal = step.push(signal)
            return signal
        rate_hz = self.rate_hz()
        model_hz = self.spec.sample_rate_hz
        if self.preprocessing.reference:
            signal = self.preprocessing.reference.push(signal)
        if rate_hz != model_hz:
            signal = _resample(signal, rate_hz, model_hz)
        designs = self.preprocessing.designs(rate_hz=model_hz, mains_hz=self.spec.mains_hz)
        return filter_zero_phase(signal.T, designs, cores).T

    def _with_neighbours(self, signal: Float64) -> tuple[Float64, slice]:
        """Those that continue it, and the recording's own place among them."""
        before = self._neighbour(self.recording.before)
        after = self._neighbour(self.recording.after)
        before = before if before is not None and joins(signal[::-1], before[-1]) else signal[:0]
        after = after if after is not None and joins(signal, after[0]) else signal[:0]
        own = slice(len(before), len(before) + len(signal))
        return np.concatenate([before, signal, after]) if len(before) or len(after) else signal, own

    def _neighbour(self, other: Recording | None) -> Float64 | None:
        """A broken one is no fault of this recording."""
        try:
            return replace(self, recording=other).samples() if other else None
        except RecordingError:
            return None

    def _ready_made_frames(self) -> Float64 | None:
        """Some framings take a file that holds their frames already."""
        recording = self.recording
        rows = self.preprocessing.framing.ready_made(as_numbers(recording.samples, recording.name), self.spec.channels)
        if rows is None:
            return None
        wanted_hz = self.preprocessing.frame_rate_hz(self.spec)
        if recording.sample_rate not in (None, self.spec.sample_rate_hz, wanted_hz):
            raise RecordingError(
                f"{recording.name} holds frames at {recording.sample_rate:g} Hz, "
                f"but {self.model} needs {wanted_hz:g} Hz."
            )
        shape = self.preprocessing.frame_shape(self.spec)
        wide = msgspec.structs.replace(self.spec, channels=math.prod(shape))
        checked = models_channels(Recording(rows, name=recording.name), wide, self.model)
        check_finite(checked, recording.name)
        return checked.reshape(-1, *shape).copy()

    def _too_short(self, seconds: float) -> RecordingError:
        least = self.preprocessing.framing.shortest_seconds(self.spec.sample_rate_hz)
        return RecordingError(
            f"{self.recording.name} lasts {1000 * seconds:.0f} ms, too short to speak. "
            f"Give at least {1000 * least:.0f} ms."
        )


def check_finite(signal: Float64, name: str) -> None:
    finite = np.isfinite(signal)
    if not finite.all():
        sample, channel = np.unravel_index(finite.argmin(), finite.shape)
        raise RecordingError(
            f"{name} holds NaN or infinity, first at sample {sample} of channel {channel} (counted from 0). "
            "Fill in or cut out the gaps."
        )


def _without(signal: Float64, gaps: tuple[tuple[int, int], ...], ratio: float) -> Float64:
    """The gaps are counted at 1 / `ratio` times the signal's rate."""
    if not gaps:
        return signal
    edges = np.rint(np.ravel(gaps) * ratio).astype(int)
    return np.concatenate(np.split(signal, edges)[::2])


def _resample(signal: Float64, from_hz: float, to_hz: float) -> Float64:
    # The resampler sees zeros beyond the ends, where an electrode's large offset would ring.
    ends = np.linspace(signal[0], signal[-1], len(signal))
    result: Float64 = soxr.resample(signal - ends, from_hz, to_hz, "VHQ")
    return result + np.linspace(signal[0], signal[-1], len(result))
