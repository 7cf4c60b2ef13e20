"""Speech from EMG as it arrives."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from emg2speech import conditioning, mel
from emg2speech.arrays import Float32, Float64
from emg2speech.audio import Audio
from emg2speech.errors import RecordingError
from emg2speech.pipeline import Pipeline
from emg2speech.preprocessing import amplitude
from emg2speech.recording import Recording
from emg2speech.runners import Cursor

_UNIT_CHECK_SECONDS = 1.0


@dataclass(frozen=True)
class _Filtered:
    """A chunk that has passed every check, and the stream's filters as they stand after it."""

    signal: Float64
    filters: list[Any]
    unchecked: Float64 | None


class Stream:
    """One speaker's state, from `Synthesizer.stream`. Use it from one thread at a time."""

    def __init__(self, pipeline: Pipeline, source: Recording) -> None:
        self._pipeline, self._source = pipeline, source
        self._scale = conditioning.unit_scale(source, pipeline.input, pipeline.name)
        self._restart()

    def push(self, chunk: ArrayLike) -> Audio:
        """Take (samples, channels), or one sample of each channel. Returns the speech that is ready, maybe none.

        A chunk that is refused changes nothing.
        """
        return push_together(self._pipeline, [self], [chunk])[0]

    def flush(self) -> Audio:
        """Returns the rest of the speech. The next `push` starts a new recording."""
        cursors = self._cursors
        self._restart()
        (samples,) = self._pipeline.advance([cursors], [np.empty(0, np.float32)], True)
        return Audio(samples, mel.SAMPLE_RATE_HZ)

    def _restart(self) -> None:
        spec, steps = self._pipeline.input, self._pipeline.preprocessing
        self._filters = conditioning.causal_stages(self._source, spec, steps, model=self._pipeline.name)
        self._features = [step.start(spec.sample_rate_hz) for step in steps.features if hasattr(step, "start")]
        self._cursors = [Cursor() for _ in self._pipeline.steps]
        # The first second of signal, until its amplitude has shown that the unit is right.
        self._unchecked: Float64 | None = np.empty((0, steps.channels(spec)))

    def _filter(self, chunk: ArrayLike) -> _Filtered:
        spec, model = self._pipeline.input, self._pipeline.name
        signal = _checked(chunk, self._pipeline)
        filters, unchecked = [copy(stage) for stage in self._filters], self._unchecked
        for stage in filters:
            signal = stage.push(signal)
        signal *= self._scale
        if unchecked is not None:
            # A source that has not started yet sends a constant, which says nothing of its unit.
            unchecked = np.concatenate([unchecked, signal[signal.any(axis=1)]])
            if len(unchecked) >= _UNIT_CHECK_SECONDS * spec.sample_rate_hz:
                conditioning.check_amplitude(amplitude(unchecked), self._source.name, spec, model)
                unchecked = None
        return _Filtered(signal, filters, unchecked)

    def _frames(self, accepted: _Filtered) -> Float32:
        signal, self._filters, self._unchecked = accepted.signal, accepted.filters, accepted.unchecked
        for push in self._features:
            signal = push(signal)
        return signal.astype(np.float32)


def push_together(pipeline: Pipeline, streams: Sequence[Stream], chunks: Sequence[ArrayLike]) -> list[Audio]:
    if (
        len(streams) != len(chunks)
        or len(set(streams)) < len(streams)
        or any(s._pipeline is not pipeline for s in streams)
    ):
        raise RecordingError("Give one chunk for each stream, and each of this Synthesizer's streams at most once.")
    if not streams:
        return []
    accepted = [stream._filter(chunk) for stream, chunk in zip(streams, chunks, strict=True)]
    frames = [stream._frames(chunk) for stream, chunk in zip(streams, accepted, strict=True)]
    ready = pipeline.advance([stream._cursors for stream in streams], frames, False)
    return [Audio(samples, mel.SAMPLE_RATE_HZ) for samples in ready]


def _checked(chunk: ArrayLike, pipeline: Pipeline) -> Float64:
    channels, array = pipeline.input.channels, conditioning.as_numbers(chunk, "The chunk")
    if not array.size:
        return np.empty((0, channels))
    if array.ndim == 1 and (channels == 1 or len(array) == channels):
        array = array.reshape(-1, channels)
    # Unlike a recording, a chunk can be as short as it is wide, so its layout cannot be guessed.
    if array.ndim != 2 or array.shape[1] != channels:
        raise RecordingError(f"The chunk has shape {array.shape}, but {pipeline.name} needs (samples, {channels}).")
    return conditioning.samples_of(Recording(array, name="The chunk"), pipeline.input, pipeline.name)
