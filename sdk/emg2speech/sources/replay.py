"""A recording as a source."""

import time
from dataclasses import replace

import numpy as np

from emg2speech.arrays import Float64
from emg2speech.errors import RecordingError
from emg2speech.recordings import Recording, mended, time_first
from emg2speech.runtime import Pipeline
from emg2speech.sources.base import Source

_STEP_SECONDS = 0.004


class Replay(Source):
    """At the speed at which it was made."""

    def __init__(self, recording: Recording, pipeline: Pipeline | None) -> None:
        self._samples, self.about = samples_to_replay(recording, pipeline)
        self.channels = self._samples.shape[1]
        self._started: float | None = None
        self._sent = 0

    def read(self) -> Float64 | None:
        if self._sent >= len(self._samples):
            return None
        self._started = self._started or time.monotonic()
        time.sleep(_STEP_SECONDS)
        start = self._sent
        self._sent = int((time.monotonic() - self._started) * self.rate_hz)
        return self._samples[start : self._sent]


def samples_to_replay(recording: Recording, pipeline: Pipeline | None) -> tuple[Float64, Recording]:
    """With NaN for long gaps, and what describes them. They are held to a model first, as `synth` would hold them."""
    if pipeline:
        feed = pipeline.feed(recording)
        in_time = feed.proven_in_time()
        about = replace(feed.about(), sample_rate=feed.rate_hz())
    elif recording.sample_rate and recording.sample_rate > 0:
        in_time = mended(recording, time_first(recording.samples).astype(np.float64), recording.sample_rate)
        about = replace(recording, samples=np.empty(0), timestamps=None, sample_numbers=None, before=None, after=None)
    else:
        raise RecordingError(f"{recording.name} does not state its rate. Give --rate.")
    for start, stop in in_time.long_gaps:
        in_time.samples[start:stop] = np.nan
    return in_time.samples, about
