"""Speech from EMG as it arrives."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from emg2speech import mel
from emg2speech.arrays import Float32, Float64
from emg2speech.audio import Audio
from emg2speech.errors import BundleError, RecordingError
from emg2speech.preprocessing import CausalStep
from emg2speech.recordings import InputOptions, Recording, as_numbers, as_recording
from emg2speech.runners import Cursor
from emg2speech.runtime import Pipeline

_UNIT_CHECK_SECONDS = 1.0


@dataclass(frozen=True)
class _Filtered:
    """A chunk that has passed every check, and the stream's filters as they stand after it."""

    signal: Float64
    filters: list[CausalStep]
    unchecked: Float64 | None


class Stream:
    """One speaker's state, from `Synthesizer.stream`. Use it from one thread at a time."""

    def __init__(self, pipeline: Pipeline, options: InputOptions) -> None:
        pipeline.require("audio")
        if pipeline.stream_obstacle:
            raise BundleError(
                f"{pipeline.name} cannot stream: {pipeline.stream_obstacle}. Give each phrase to synthesize(), as "
                "`emg2speech live` does, or train a causal model."
            )
        if options.get("channels") is not None:
            raise TypeError("A stream takes no channels option. Push only the model's channels.")
        self._pipeline = pipeline
        self._feed = pipeline.feed(as_recording(Recording(np.empty(0), name="The stream"), options))
        self._scale = self._feed.voltage_scale()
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
        spec = self._pipeline.input
        preprocessing = self._pipeline.preprocessing
        self._filters = self._feed.causal_steps()
        self._features = [step.start(spec.sample_rate_hz) for step in preprocessing.features if hasattr(step, "start")]
        self._cursors = [Cursor() for _ in self._pipeline.stages]
        # The first second of signal, until its amplitude has shown that the unit is right.
        self._unchecked: Float64 | None = np.empty((0, preprocessing.channels(spec)))

    def _filter(self, chunk: ArrayLike) -> _Filtered:
        signal = _checked(chunk, self._pipeline)
        filters = [copy(step) for step in self._filters]
        for step in filters:
            signal = step.push(signal)
        signal *= self._scale
        unchecked = self._unchecked
        if unchecked is not None:
            # A source that has not started yet sends a constant, which says nothing of its unit.
            unchecked = np.concatenate([unchecked, signal[signal.any(axis=1)]])
            if len(unchecked) >= _UNIT_CHECK_SECONDS * self._pipeline.input.sample_rate_hz:
                self._feed.check_amplitude(unchecked)
                unchecked = None
        return _Filtered(signal, filters, unchecked)

    def _frames(self, accepted: _Filtered) -> Float32:
        self._filters = accepted.filters
        self._unchecked = accepted.unchecked
        signal = accepted.signal
        for push in self._features:
            signal = push(signal)
        return signal.astype(np.float32)


def push_together(pipeline: Pipeline, streams: Sequence[Stream], chunks: Sequence[ArrayLike]) -> list[Audio]:
    are_distinct = len(set(streams)) == len(streams)
    if len(streams) != len(chunks) or not are_distinct or any(stream._pipeline is not pipeline for stream in streams):
        raise RecordingError("Give one chunk for each stream, and each of this Synthesizer's streams at most once.")
    if not streams:
        return []
    accepted = [stream._filter(chunk) for stream, chunk in zip(streams, chunks, strict=True)]
    frames = [stream._frames(chunk) for stream, chunk in zip(streams, accepted, strict=True)]
    ready = pipeline.advance([stream._cursors for stream in streams], frames, False)
    return [Audio(samples, mel.SAMPLE_RATE_HZ) for samples in ready]


def _checked(chunk: ArrayLike, pipeline: Pipeline) -> Float64:
    channels = pipeline.input.channels
    array = as_numbers(chunk, "The chunk")
    if not array.size:
        return np.empty((0, channels))
    if array.ndim == 1 and (channels == 1 or len(array) == channels):
        array = array.reshape(-1, channels)
    # Unlike a recording, a chunk can be as short as it is wide, so its layout cannot be guessed.
    if array.ndim != 2 or array.shape[1] != channels:
        raise RecordingError(f"The chunk has shape {array.shape}, but {pipeline.name} needs (samples, {channels}).")
    return pipeline.feed(Recording(array, name="The chunk")).samples()
