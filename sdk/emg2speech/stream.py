"""Speech from EMG as it arrives."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from emg2speech import mel
from emg2speech.arrays import Float32
from emg2speech.audio import Audio
from emg2speech.errors import BundleError, RecordingError
from emg2speech.preprocessing import Intake, Misfit
from emg2speech.recordings import Recording, as_chunk
from emg2speech.runners import Cursor
from emg2speech.runtime import Pipeline

_logger = logging.getLogger("emg2speech.recordings")


class Stream:
    """One speaker's state, from `Synthesizer.stream`. Use it from one thread at a time."""

    def __init__(self, pipeline: Pipeline, about: Recording) -> None:
        """`about` describes the source, and has no samples."""
        pipeline.require("audio")
        if pipeline.stream_obstacle:
            raise BundleError(
                f"{pipeline.name} cannot stream: {pipeline.stream_obstacle}. Give each phrase to synthesize(), as "
                "`emg2speech live` does, or train a causal model."
            )
        self._pipeline = pipeline
        self._feed = pipeline.feed(about)
        self._restart()

    def push(self, chunk: ArrayLike) -> Audio:
        """Take (samples, channels), or one sample of each channel. Returns the speech that is ready, maybe none.

        A chunk that is refused is not taken.
        """
        return push_together(self._pipeline, [self], [chunk])[0]

    def flush(self) -> Audio:
        """Returns the rest of the speech. The next `push` starts a new recording."""
        try:
            (samples,) = self._pipeline.advance([self._cursors], [np.empty(0, np.float32)], True)
            return replace(self._audio(samples), warnings=())  # The last `push` gave those.
        finally:
            self._restart()

    def _restart(self) -> None:
        rate_hz = self._pipeline.input.sample_rate_hz
        self._intake = Intake.start(self._feed)
        self._features = [
            step.start(rate_hz) for step in self._pipeline.preprocessing.features if hasattr(step, "start")
        ]
        self._cursors = [Cursor() for _ in self._pipeline.stages]

    def _filter(self, chunk: ArrayLike) -> Intake:
        samples = as_chunk(chunk, self._pipeline.input.channels, self._pipeline.name)
        try:
            return self._intake.push(samples)
        except Misfit:
            self._intake = self._intake.after_refusal(len(samples))
            raise

    def _frames(self, accepted: Intake) -> Float32:
        self._intake = accepted
        signal = accepted.signal
        for push in self._features:
            signal = push(signal)
        return signal.astype(np.float32)

    def _audio(self, samples: Float32) -> Audio:
        intake = self._intake
        return Audio(samples if intake.is_spoken else np.zeros_like(samples), mel.SAMPLE_RATE_HZ, intake.warnings)


def push_together(pipeline: Pipeline, streams: Sequence[Stream], chunks: Sequence[ArrayLike]) -> list[Audio]:
    are_distinct = len(set(streams)) == len(streams)
    if len(streams) != len(chunks) or not are_distinct or any(stream._pipeline is not pipeline for stream in streams):
        raise RecordingError("Give one chunk for each stream, and each of this Synthesizer's streams at most once.")
    sounds = _advance(streams, [stream._filter(chunk) for stream, chunk in zip(streams, chunks, strict=True)])
    for warning in (warning for sound in sounds for warning in sound.warnings):
        _logger.warning("%s", warning)
    return sounds


def push_each(streams: Sequence[Stream], chunks: Sequence[ArrayLike]) -> list[Audio | RecordingError]:
    """Distinct streams of one model. Those whose chunks are not refused advance as one batch."""
    results: dict[Stream, Audio | RecordingError] = {}
    accepted = {}
    for stream, chunk in zip(streams, chunks, strict=True):
        try:
            accepted[stream] = stream._filter(chunk)
        except RecordingError as error:
            results[stream] = error
    results.update(zip(accepted, _advance(list(accepted), list(accepted.values())), strict=True))
    return [results[stream] for stream in streams]


def _advance(streams: Sequence[Stream], accepted: Sequence[Intake]) -> list[Audio]:
    if not streams:
        return []
    frames = [stream._frames(intake) for stream, intake in zip(streams, accepted, strict=True)]
    ready = streams[0]._pipeline.advance([stream._cursors for stream in streams], frames, False)
    return [stream._audio(samples) for stream, samples in zip(streams, ready, strict=True)]
