"""Bring a recording to the layout, unit and rate that a model was trained on, or say why that cannot be."""

import math
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import soxr

from emg2speech.arrays import Float32, Float64
from emg2speech.dsp import CausalFilter, Interpolator, butterworth, filter_zero_phase
from emg2speech.errors import RecordingError
from emg2speech.parallel import ONE_CORE, Cores
from emg2speech.preprocessing.scaling import ZeroChannels
from emg2speech.preprocessing.steps import InputSpec, Preprocessing, Reference, amplitude
from emg2speech.recordings import Recording, as_numbers, check_duration, findings, implied_rate_hz, microvolts_in

_SLOWEST_RATE = 0.95
_CLOCK_TOLERANCE = 1.2
# Rest and speech differ by about ten times, and neighbouring units by a thousand.
_AMPLITUDE_RANGE = 50

CausalStep = Reference | CausalFilter | Interpolator


@dataclass(frozen=True)
class Filtered:
    signal: Float64  # (samples, channels), at the model's rate and in its unit.
    warnings: tuple[str, ...]  # Of dead channels and gaps.


@dataclass(frozen=True)
class Preprocessed:
    frames: Float32  # The encoder's input, as (frames, ...).
    warnings: tuple[str, ...]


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
        if spec.amplitude:
            self.check_amplitude(filtered.signal)
        try:
            frames = self.preprocessing.frames(filtered.signal, rate_hz=spec.sample_rate_hz, cores=cores)
        except RecordingError as error:
            raise RecordingError(f"{self.recording.name}: {error}") from error
        if not len(frames):
            raise self._too_short(len(filtered.signal) / spec.sample_rate_hz)
        return Preprocessed(frames, filtered.warnings)

    def filtered(self, cores: Cores = ONE_CORE) -> Filtered:
        recording = self.recording
        rate_hz = self.rate_hz()
        mains_hz = self.mains_hz()
        check_duration(self.seconds(), recording.name)
        signal = self.samples()
        self._check_content(signal, rate_hz)
        warnings = findings(recording, signal, rate_hz, ignored=self._ignored_channels())

        signal, own = self._with_neighbours(signal)
        model_hz = self.spec.sample_rate_hz
        start, stop = (round(index * model_hz / rate_hz) for index in (own.start, own.stop))
        if self.preprocessing.causal:
            for step in self.causal_steps():
                signal = step.push(signal)
        else:
            if self.preprocessing.reference:
                signal = self.preprocessing.reference.push(signal)
            if rate_hz != model_hz:
                signal = _resample(signal, rate_hz, model_hz)
            designs = self.preprocessing.designs(rate_hz=model_hz, mains_hz=mains_hz)
            signal = filter_zero_phase(signal.T, designs, cores).T
        scale = self.voltage_scale()
        if scale != 1:
            signal *= scale
        return Filtered(signal[start:stop], tuple(warnings))

    def causal_steps(self) -> list[CausalStep]:
        """What takes a causal model's input to its rate and through its filters."""
        rate_hz = self.rate_hz()
        model_hz = self.spec.sample_rate_hz
        steps: list[CausalStep] = [self.preprocessing.reference] if self.preprocessing.reference else []
        if rate_hz != model_hz:
            # A linear-phase resampler would add tens of milliseconds of delay. This adds about one.
            anti_alias = butterworth("low", 0.45 * min(rate_hz, model_hz), 6, rate_hz)
            steps += [CausalFilter(anti_alias), Interpolator(rate_hz, model_hz)]
        return [*steps, CausalFilter(*self.preprocessing.designs(rate_hz=model_hz, mains_hz=self.mains_hz()))]

    def samples(self) -> Float64:
        """(samples, channels), all finite. Each channel is one run of memory, since that is how they are read."""
        name = self.recording.name
        array = as_numbers(self.recording.samples, name)
        if not array.size:
            raise RecordingError(f"{name} is empty: its shape is {array.shape}.")
        if array.ndim == 1:
            array = array[:, None]
        if array.ndim != 2:
            raise RecordingError(f"{name} has shape {array.shape}. Give a (samples, channels) array.")
        if self.spec.channels not in array.shape:
            raise self._wrong_channels(min(array.shape))
        signal = (array if array.shape[1] == self.spec.channels else array.T).astype(np.float64, "F", copy=False)
        if array.dtype.kind == "f":
            _check_finite(signal, name)
        return signal

    def rate_hz(self) -> float:
        recording = self.recording
        model_hz = self.spec.sample_rate_hz
        rate_hz = model_hz if recording.sample_rate is None else recording.sample_rate
        if not _SLOWEST_RATE * model_hz <= rate_hz < math.inf:
            raise RecordingError(
                f"{recording.name} is sampled at {rate_hz:g} Hz, but {self.model} needs the band of its "
                f"{model_hz:g} Hz training data. Record at that rate or above."
            )
        timed_hz = None if recording.timestamps is None else implied_rate_hz(recording.timestamps)
        if timed_hz and not 1 / _CLOCK_TOLERANCE < timed_hz / rate_hz < _CLOCK_TOLERANCE:
            raise RecordingError(
                f"{recording.name} would be taken at {rate_hz:g} Hz, but its timestamps show about {timed_hz:.0f} Hz. "
                "State its true rate with --rate."
            )
        return rate_hz

    def seconds(self) -> float:
        """From the shape alone."""
        recording = self.recording
        length: int = max(as_numbers(recording.samples, recording.name).shape, default=0)
        return length / (recording.sample_rate or self.spec.sample_rate_hz)

    def mains_hz(self) -> float:
        recording = self.recording
        mains_hz = self.spec.mains_hz if recording.mains_hz is None else recording.mains_hz
        if not 40 <= mains_hz <= 70:
            raise RecordingError(f"{recording.name} gives the mains as {mains_hz:g} Hz. It should be 50 or 60.")
        return mains_hz

    def voltage_scale(self) -> float:
        """From the recording's unit to the model's."""
        name = self.recording.name
        unit = self.recording.units
        if unit is None:
            return 1.0
        microvolts = microvolts_in(unit)
        if microvolts is None:
            raise RecordingError(f"{name} is in {unit!r}. The known units are nV, uV, mV and V.")
        if self.spec.microvolts_per_unit is None:
            raise RecordingError(
                f"{name} is in {unit}, but the unit of {self.model}'s training data is not known. "
                "Give the samples as that rig saved them, with no unit."
            )
        return microvolts / self.spec.microvolts_per_unit

    def check_amplitude(self, filtered: Float64) -> None:
        found = amplitude(filtered)
        usual = self.spec.amplitude
        if usual and not 1 / _AMPLITUDE_RANGE <= found / usual <= _AMPLITUDE_RANGE:
            raise RecordingError(
                f"{self.recording.name} has an amplitude of {found:.3g}, but {self.model} was trained on about "
                f"{usual:.3g}. It is probably in another unit: name it with --units (units= in Python)."
            )

    def _check_content(self, signal: Float64, rate_hz: float) -> None:
        if len(signal) < round(self.preprocessing.framing.shortest_seconds(self.spec.sample_rate_hz) * rate_hz):
            raise self._too_short(len(signal) / rate_hz)
        if all((channel == channel[0]).all() for channel in signal.T):
            raise RecordingError(f"{self.recording.name} is flat on every channel. Check the electrodes and the file.")

    def _with_neighbours(self, signal: Float64) -> tuple[Float64, slice]:
        """With the recording's own place in it."""
        neighbours = (self.recording.before, self.recording.after)
        if not any(neighbours):
            return signal, slice(0, len(signal))
        before, after = (replace(self, recording=other).samples() if other else signal[:0] for other in neighbours)
        return np.concatenate([before, signal, after]), slice(len(before), len(before) + len(signal))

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
        checked = replace(self, recording=replace(recording, samples=rows), spec=wide).samples()
        return checked.reshape(-1, *shape).copy()

    def _ignored_channels(self) -> set[int]:
        """Those that the model does not rely on. A reference may well be flat."""
        preprocessing = self.preprocessing
        reference = {preprocessing.reference.channel} if preprocessing.reference else set()
        kept = [channel for channel in range(self.spec.channels) if channel not in reference]
        zeroing = [step for step in preprocessing.features if isinstance(step, ZeroChannels)]
        zeroed = {kept[index] for step in zeroing for index in step.channels}
        return zeroed | reference | set(self.spec.unreliable_channels)

    def _wrong_channels(self, count: int) -> RecordingError:
        channels = "1 channel" if count == 1 else f"{count} channels"
        remedy = "Pick them with --channels, or use" if count > self.spec.channels else "Use"
        return RecordingError(
            f"{self.recording.name} has {channels}, but {self.model} was trained on {self.spec.channels}. "
            f"{remedy} a model trained for this electrode layout."
        )

    def _too_short(self, seconds: float) -> RecordingError:
        least = self.preprocessing.framing.shortest_seconds(self.spec.sample_rate_hz)
        return RecordingError(
            f"{self.recording.name} lasts {1000 * seconds:.0f} ms, too short to speak. "
            f"Give at least {1000 * least:.0f} ms."
        )


def _check_finite(signal: Float64, name: str) -> None:
    finite = np.isfinite(signal)
    if not finite.all():
        sample, channel = np.unravel_index(finite.argmin(), finite.shape)
        raise RecordingError(
            f"{name} holds NaN or infinity, first at sample {sample} of channel {channel} (counted from 0). "
            "Fill in or cut out the gaps."
        )


def _resample(signal: Float64, from_hz: float, to_hz: float) -> Float64:
    # The resampler sees zeros beyond the ends, where an electrode's large offset would ring.
    ends = np.linspace(signal[0], signal[-1], len(signal))
    result: Float64 = soxr.resample(signal - ends, from_hz, to_hz, "VHQ")
    return result + np.linspace(signal[0], signal[-1], len(result))
