"""A corpus as a CTC encoder's inputs. They are cached on disk, and only a batch is ever in memory."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from emg2speech.arrays import Float32
from emg2speech.conditioning import filtered, model_input
from emg2speech.preprocessing import BandSpectra, Covariance, EchoProfiles, Preprocessing
from emg2speech_training import stores
from emg2speech_training.corpus import Corpus, Utterance
from emg2speech_training.ctc.spelling import words_of
from emg2speech_training.errors import TrainingError
from emg2speech_training.features import input_spec

_MOST_ECHO_JITTER = 16  # Frames: one of the ResNet's outputs.


class Inputs:
    """Jitter moves the windows over the samples, so the cache holds what comes before them."""

    def __init__(self, corpus: Corpus, rows: Sequence[Utterance], steps: Preprocessing, cache: Path) -> None:
        self.steps = msgspec.structs.replace(steps, filters=()) if corpus.filtered else steps
        self.spec, self._corpus = input_spec(corpus, rows), corpus
        try:
            self.steps.check(self.spec)
            if not isinstance(framing := steps.framing, Covariance | BandSpectra | EchoProfiles):
                raise ValueError("a CTC encoder reads covariance, band_spectra or echo_profiles")
        except ValueError as error:
            raise TrainingError(f"The recipe's preprocessing does not fit {corpus.folder}: {error}.") from error
        if isinstance(framing, EchoProfiles) and not self.spec.channels % (wide := math.prod(framing.frame_shape(1))):
            self.spec = msgspec.structs.replace(self.spec, channels=self.spec.channels // wide)  # Ready-made profiles.
        self.frame_rate_hz = steps.frame_rate_hz(self.spec)
        self._hop = None if isinstance(framing, EchoProfiles) else framing.sizes(self.spec.sample_rate_hz)[1]

        def store(row: Utterance) -> Path:
            if not words_of(row.text):
                raise ValueError("it needs its text")
            return stores.stored(cache, [row.emg, self.spec, self.steps, corpus.stamp(row)], lambda: self._compute(row))

        self._paths = corpus.read_each(rows, store)
        self.frames = {row: int(stores.read(path, "frames")) for row, path in self._paths.items()}

    def load(self, row: Utterance, jitter: np.random.Generator | None) -> Float32:
        """(frames, rows, columns)"""
        values: Float32 = stores.read(self._paths[row], "values")
        if jitter and self.frames[row] > _MOST_ECHO_JITTER:
            values = values[jitter.integers(self._hop or _MOST_ECHO_JITTER) :]
        if not self._hop:
            return values
        return self.steps.frames(values, rate_hz=self.spec.sample_rate_hz, part=slice(self.steps.framing_index, None))

    def _compute(self, row: Utterance) -> dict[str, Any]:
        recording, spec, steps, model = self._corpus.load(row), self.spec, self.steps, "the corpus's first row"
        if not self._hop:
            values = model_input(recording, spec, steps, model=model)
            return {"values": values, "frames": len(values)}
        signal = filtered(recording, spec, steps, model=model)
        values = steps.frames(signal, rate_hz=spec.sample_rate_hz, part=slice(steps.framing_index))
        return {"values": values, "frames": len(values) // self._hop}
