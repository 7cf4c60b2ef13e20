"""A corpus as a CTC encoder's inputs. They are cached on disk, and only a batch is ever in memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from emg2speech.arrays import Float32
from emg2speech.preprocessing import Feed, InputSpec, Preprocessing
from emg2speech.runtime import words_of
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.inputs import calibrated_on, input_spec, reading_text
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.errors import TrainingError
from emg2speech_training.loop.array_cache import cached_arrays, read_array

_MOST_JITTER_FRAMES = 16  # One of the ResNet's outputs.


class Inputs:
    """Jitter moves the windows over the samples, so the cache holds what comes before them.

    Where the signal itself places the windows, it holds the frames, and jitter drops a few of those.
    """

    def __init__(
        self,
        corpus: Corpus,
        rows: Sequence[Utterance],
        preprocessing: Preprocessing,
        cache: Path,
        initial: InputSpec | None = None,
    ) -> None:
        self.preprocessing = msgspec.structs.replace(preprocessing, filters=()) if corpus.filtered else preprocessing
        self.spec = input_spec(corpus, rows, initial)
        self._corpus = corpus
        try:
            self.preprocessing.check(self.spec)
            if preprocessing.framing.keeps_samples:
                raise ValueError("a CTC encoder reads covariance, band_spectra or echo_differences")
        except ValueError as error:
            raise TrainingError(f"The recipe's preprocessing does not fit {corpus.folder}: {error}.") from error
        framing = preprocessing.framing
        channels = framing.channels_behind(self.spec.channels)
        if channels != self.spec.channels:
            self.spec = msgspec.structs.replace(self.spec, channels=channels, channel_names=None)
        self.frame_rate_hz = preprocessing.frame_rate_hz(self.spec)
        self._hop = None if framing.finds_its_start else framing.sizes(self.spec.sample_rate_hz)[1]

        def store(row: Utterance) -> Path:
            if not words_of(row.text):
                raise ValueError("it needs its text")
            return cached_arrays(
                cache, [row.emg, self.spec, self.preprocessing, corpus.digest(row)], lambda: self._compute(row)
            )

        self._paths = corpus.read_each(rows, store)
        if self._hop:
            readings = {row: str(read_array(path, "reading")) for row, path in self._paths.items()}
            self.spec = calibrated_on(corpus, self.spec, self.preprocessing, readings)
        self.frames = {row: int(read_array(path, "frames")) for row, path in self._paths.items()}

    def load(self, row: Utterance, jitter: np.random.Generator | None) -> Float32:
        """(frames, rows, columns)"""
        values = self.cached(row)
        if jitter and self.frames[row] > _MOST_JITTER_FRAMES:
            values = values[jitter.integers(self._hop or _MOST_JITTER_FRAMES) :]
        return self.frames_of(values) if self._hop else values

    def cached(self, row: Utterance) -> Float32:
        values: Float32 = read_array(self._paths[row], "values")
        return values

    def frames_of(self, samples: Float32) -> Float32:
        rate_hz = self.spec.sample_rate_hz
        return self.preprocessing.after_framing(self.preprocessing.framing(samples, rate_hz), rate_hz=rate_hz)

    def _compute(self, row: Utterance) -> dict[str, Any]:
        feed = Feed(self._corpus.load(row), self.spec, self.preprocessing, "the corpus's first row")
        if not self._hop:
            frames = feed.preprocessed().frames
            return {"values": frames, "frames": len(frames)}
        filtered = feed.filtered()
        reading = reading_text(filtered, self.spec, self.preprocessing)  # First, since scaling works in place.
        samples = self.preprocessing.before_framing(filtered.signal, rate_hz=self.spec.sample_rate_hz)
        return {"values": samples.astype(np.float32), "frames": len(samples) // self._hop, "reading": reading}
