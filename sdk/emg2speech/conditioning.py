"""Bring a recording to the layout, unit and rate that a model was trained on, or say why that cannot be."""

import math
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray

from emg2speech import causal, clock, health, iir, limits
from emg2speech.arrays import Float32, Float64
from emg2speech.errors import RecordingError
from emg2speech.preprocessing import EchoProfiles, InputSpec, Preprocessing, Reference, ZeroChannels, amplitude
from emg2speech.recording import Recording
from emg2speech.units import microvolts_in

_SLOWEST_RATE = 0.95
_CLOCK_TOLERANCE = 1.2
# Rest and speech differ by about ten times, and neighbouring units by a thousand.
_AMPLITUDE_RANGE = 50


def model_input(
    recording: Recording, spec: InputSpec, steps: Preprocessing, *, model: str, warnings: list[str] | None = None
) -> Float32:
    """The encoder's input, as (frames, ...). Dead channels and gaps are added to `warnings`."""
    if (profiles := ready_made(recording, spec, steps, model)) is not None:
        return steps.frames(profiles, rate_hz=spec.sample_rate_hz, part=slice(steps.framing_index + 1, None))
    signal = filtered(recording, spec, steps, model=model, warnings=warnings)
    if spec.amplitude:
        check_amplitude(amplitude(signal), recording.name, spec, model)
    try:
        frames = steps.frames(signal, rate_hz=spec.sample_rate_hz)
    except RecordingError as error:
        raise RecordingError(f"{recording.name}: {error}") from error
    if not len(frames):
        raise _too_short(recording.name, len(signal) / spec.sample_rate_hz, spec, steps)
    return frames


def ready_made(recording: Recording, spec: InputSpec, steps: Preprocessing, model: str) -> Float64 | None:
    """The frames, if it is echo profiles already: (frames, paths, bins) or (frames, paths x bins)."""
    if not isinstance(steps.framing, EchoProfiles):
        return None
    array, shape = as_numbers(recording.samples, recording.name), steps.frame_shape(spec)
    if array.shape[1:] == shape:
        array = array.reshape(len(array), math.prod(shape))
    if math.prod(shape) not in array.shape or spec.channels in array.shape[1:]:
        return None
    if (rate_hz := recording.sample_rate) not in (None, spec.sample_rate_hz, wanted_hz := steps.frame_rate_hz(spec)):
        raise RecordingError(f"{recording.name} holds profiles at {rate_hz:g} Hz, but {model} needs {wanted_hz:g} Hz.")
    wide = msgspec.structs.replace(spec, channels=math.prod(shape))
    return samples_of(replace(recording, samples=array), wide, model).reshape(-1, *shape).copy()


def filtered(
    recording: Recording, spec: InputSpec, steps: Preprocessing, *, model: str, warnings: list[str] | None = None
) -> Float64:
    """(samples, channels) at the model's rate and in its unit, after its filters."""
    rate_hz, mains_hz = rate_hz_of(recording, spec, model), mains_hz_of(recording, spec)
    limits.check_duration(
        max(np.shape(as_numbers(recording.samples, recording.name)), default=0) / rate_hz, recording.name
    )
    signal = samples_of(recording, spec, model)
    if len(signal) < round(steps.framing.shortest_seconds(spec.sample_rate_hz) * rate_hz):
        raise _too_short(recording.name, len(signal) / rate_hz, spec, steps)
    if all((channel == channel[0]).all() for channel in signal.T):
        raise RecordingError(f"{recording.name} is flat on every channel. Check the electrodes and the file.")
    if warnings is not None:
        warnings += health.findings(recording, signal, rate_hz, ignored=_ignored_channels(spec, steps))

    start, stop = 0, len(signal)
    if recording.before or recording.after:
        before, after = (
            samples_of(other, spec, model) if other else signal[:0] for other in (recording.before, recording.after)
        )
        signal, start, stop = np.concatenate([before, signal, after]), len(before), len(before) + stop
    start, stop = (round(index * spec.sample_rate_hz / rate_hz) for index in (start, stop))
    if steps.causal:
        for stage in causal_stages(recording, spec, steps, model=model):
            signal = stage.push(signal)
        return signal[start:stop] * unit_scale(recording, spec, model)
    if steps.reference:
        signal = steps.reference.push(signal)
    if rate_hz != spec.sample_rate_hz:
        signal = _resample(signal, rate_hz, spec.sample_rate_hz)
    signal = iir.filter_zero_phase(signal.T, steps.designs(rate_hz=spec.sample_rate_hz, mains_hz=mains_hz)).T
    if (scale := unit_scale(recording, spec, model)) != 1:
        signal *= scale
    return signal[start:stop]


def _ignored_channels(spec: InputSpec, steps: Preprocessing) -> set[int]:
    """Those that the model does not rely on. A reference may well be flat."""
    reference = {steps.reference.channel} if steps.reference else set()
    kept = [channel for channel in range(spec.channels) if channel not in reference]
    zeroed = {kept[index] for step in steps.features if isinstance(step, ZeroChannels) for index in step.channels}
    return zeroed | reference | set(spec.unreliable_channels)


def causal_stages(
    recording: Recording, spec: InputSpec, steps: Preprocessing, *, model: str
) -> list[Reference | causal.Filter | causal.Interpolator]:
    """What takes a causal model's input to its rate and through its filters."""
    rate_hz, model_hz = rate_hz_of(recording, spec, model), spec.sample_rate_hz
    filters = causal.Filter(*steps.designs(rate_hz=model_hz, mains_hz=mains_hz_of(recording, spec)))
    first = [steps.reference] if steps.reference else []
    if rate_hz == model_hz:
        return [*first, filters]
    # A linear-phase resampler would add tens of milliseconds of delay. This adds about one.
    anti_alias = iir.butterworth("low", 0.45 * min(rate_hz, model_hz), 6, rate_hz)
    return [*first, causal.Filter(anti_alias), causal.Interpolator(rate_hz, model_hz), filters]


def as_numbers(samples: ArrayLike, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(samples)
    except ValueError as error:
        raise RecordingError(f"{name} has rows of unequal length. Give a (samples, channels) array.") from error
    if array.dtype.kind not in "iuf":
        raise RecordingError(f"{name} holds {array.dtype} values, but EMG must be real numbers.")
    return array


def samples_of(recording: Recording, spec: InputSpec, model: str) -> Float64:
    """(samples, channels), all finite. Each channel is one run of memory, since that is how they are read."""
    name, array = recording.name, as_numbers(recording.samples, recording.name)
    if not array.size:
        raise RecordingError(f"{name} is empty: its shape is {array.shape}.")
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2:
        raise RecordingError(f"{name} has shape {array.shape}. Give a (samples, channels) array.")
    if spec.channels not in array.shape:
        count = min(array.shape)
        raise RecordingError(
            f"{name} has {count} channel{'s' * (count != 1)}, but {model} was trained on {spec.channels}. "
            + ("Pick them with --channels, or use" if count > spec.channels else "Use")
            + " a model trained for this electrode layout."
        )
    signal = (array if array.shape[1] == spec.channels else array.T).astype(np.float64, "F", copy=False)
    if array.dtype.kind == "f" and not (finite := np.isfinite(signal)).all():
        sample, channel = np.unravel_index(finite.argmin(), finite.shape)
        raise RecordingError(
            f"{name} holds NaN or infinity, first at sample {sample} of channel {channel} (counted from 0). "
            "Fill in or cut out the gaps."
        )
    return signal


def rate_hz_of(recording: Recording, spec: InputSpec, model: str) -> float:
    rate_hz = spec.sample_rate_hz if recording.sample_rate is None else recording.sample_rate
    if not _SLOWEST_RATE * spec.sample_rate_hz <= rate_hz < math.inf:
        raise RecordingError(
            f"{recording.name} is sampled at {rate_hz:g} Hz, but {model} needs the band of its "
            f"{spec.sample_rate_hz:g} Hz training data. Record at that rate or above."
        )
    timed_hz = None if recording.timestamps is None else clock.implied_rate_hz(recording.timestamps)
    if timed_hz and not 1 / _CLOCK_TOLERANCE < timed_hz / rate_hz < _CLOCK_TOLERANCE:
        raise RecordingError(
            f"{recording.name} would be taken at {rate_hz:g} Hz, but its timestamps show about {timed_hz:.0f} Hz. "
            "State its true rate with --rate."
        )
    return rate_hz


def mains_hz_of(recording: Recording, spec: InputSpec) -> float:
    mains_hz = spec.mains_hz if recording.mains_hz is None else recording.mains_hz
    if not 40 <= mains_hz <= 70:
        raise RecordingError(f"{recording.name} gives the mains as {mains_hz:g} Hz. It should be 50 or 60.")
    return mains_hz


def unit_scale(recording: Recording, spec: InputSpec, model: str) -> float:
    if recording.units is None:
        return 1.0
    microvolts = microvolts_in(recording.units)
    if microvolts is None:
        raise RecordingError(f"{recording.name} is in {recording.units!r}. The known units are nV, uV, mV and V.")
    if spec.microvolts_per_unit is None:
        raise RecordingError(
            f"{recording.name} is in {recording.units}, but the unit of {model}'s training data is not known. "
            "Give the samples as that rig saved them, with no unit."
        )
    return microvolts / spec.microvolts_per_unit


def _resample(signal: Float64, from_hz: float, to_hz: float) -> Float64:
    # The resampler sees zeros beyond the ends, where an electrode's large offset would ring.
    ends = np.linspace(signal[0], signal[-1], len(signal))
    result: Float64 = soxr.resample(signal - ends, from_hz, to_hz, "VHQ")
    return result + np.linspace(signal[0], signal[-1], len(result))


def check_amplitude(found: float, name: str, spec: InputSpec, model: str) -> None:
    if spec.amplitude and not 1 / _AMPLITUDE_RANGE <= found / spec.amplitude <= _AMPLITUDE_RANGE:
        raise RecordingError(
            f"{name} has an amplitude of {found:.3g}, but {model} was trained on about {spec.amplitude:.3g}. "
            "It is probably in another unit: name it with --units (units= in Python)."
        )


def _too_short(name: str, seconds: float, spec: InputSpec, steps: Preprocessing) -> RecordingError:
    least = steps.framing.shortest_seconds(spec.sample_rate_hz)
    return RecordingError(
        f"{name} lasts {1000 * seconds:.0f} ms, too short to speak. Give at least {1000 * least:.0f} ms."
    )
