"""Bring a whole recording to the layout, unit and rate that a model was trained on, or say why that cannot be."""

import math
from dataclasses import replace

import msgspec
import numpy as np
import soxr

from emg2speech.arrays import Float64
from emg2speech.dsp import filter_zero_phase
from emg2speech.errors import RecordingError
from emg2speech.parallel import ONE_CORE, Cores
from emg2speech.preprocessing.channels import models_channels
from emg2speech.preprocessing.hum import settled_notches
from emg2speech.preprocessing.neighbours import joins
from emg2speech.preprocessing.pairing import Pairing, check_finite
from emg2speech.preprocessing.results import Filtered, Preprocessed
from emg2speech.recordings import Mended, Recording, as_numbers, faulty_channels


class Feed(Pairing):
    """A whole recording on its way into a model."""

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
        signal = self._through_filters(signal, cores)
        signal = signal[round(own.start * ratio) : round(own.stop * ratio)]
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
        if before is None or not joins(signal[::-1], before[-1]):
            before = signal[:0]
        if after is None or not joins(signal, after[0]):
            after = signal[:0]
        own = slice(len(before), len(before) + len(signal))
        if len(before) or len(after):
            signal = np.concatenate([before, signal, after])
        return signal, own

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
