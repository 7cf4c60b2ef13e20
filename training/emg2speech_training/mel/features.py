"""A corpus as encoder inputs and targets. They are cached on disk, and only a batch is ever in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from emg2speech import mel
from emg2speech.arrays import Float32
from emg2speech.preprocessing import (
    CausalFrame,
    Feed,
    Frame,
    HighPass,
    InputSpec,
    Notch,
    Preprocessing,
    SoftClip,
)
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.inputs import calibrated_on, input_spec, reading_text, require_same_length
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.corpora.textgrids import SILENCE
from emg2speech_training.loop.array_cache import cached_arrays

NO_PHONE = -100


@dataclass(frozen=True)
class Example:
    emg: Float32  # (frames, samples a frame, channels)
    mel: Float32  # (frames, bins). If silent, it is the voiced twin's, and of another length.
    phones: NDArray[np.int64]  # For each mel frame. NO_PHONE where there is no alignment.
    silent: bool


@dataclass(frozen=True)
class Stored:
    utterance: Utterance
    path: Path
    frames: int
    target: Path  # Its own file, or its voiced twin's.
    target_frames: int


@dataclass(frozen=True)
class Features:
    input: InputSpec
    preprocessing: Preprocessing
    phones: tuple[str, ...]
    utterances: Sequence[Stored]

    def load(self, stored: Stored) -> Example:
        with np.load(stored.path) as own, np.load(stored.target) as target:
            # The cache holds what comes before the gain, which is known only once the whole corpus has been read.
            emg = self.preprocessing.features[-1](own["emg"], self.input.sample_rate_hz).astype(np.float32)
            indices = np.array([*map(self.phones.index, target["labels"]), NO_PHONE], np.int64)
            return Example(emg, target["mel"], indices[target["phones"]], stored.utterance.mode == "silent")


def extract(
    corpus: Corpus, cache: Path, *, causal: bool, with_silent: bool = True, initial: InputSpec | None = None
) -> Features:
    """Read every row but the test rows, and fit the gain and the phone set to them."""
    rows = corpus.training_rows(with_silent=with_silent)
    spec = input_spec(corpus, rows, initial)
    framing = CausalFrame() if causal else Frame()
    filters = (Notch(up_to_hz=min(Notch().up_to_hz, spec.sample_rate_hz / 2)), HighPass())
    preprocessing = Preprocessing(causal=causal, filters=filters, features=(framing,))
    readings = {}
    labels = set[str]()

    def store(row: Utterance) -> Stored:
        corpus.voiced_twin(row)
        path = cached_arrays(
            cache, [row, spec, preprocessing, corpus.digest(row)], lambda: _compute(corpus, row, spec, preprocessing)
        )
        with np.load(path) as saved:
            readings[row] = str(saved["reading"])
            labels.update(saved["labels"].tolist())
            return Stored(row, path, int(saved["frames"]), path, int(saved.get("target_frames", saved["frames"])))

    stored = corpus.read_each(rows, store)
    twins = {row: stored[corpus.voiced_twin(row)] for row in stored}
    measured = calibrated_on(corpus, spec, preprocessing, readings)
    return Features(
        measured,
        msgspec.structs.replace(preprocessing, features=(framing, SoftClip(gain=1 / (measured.amplitude or 1)))),
        (*sorted(labels - {SILENCE}), SILENCE),
        [replace(stored[row], target=twin.path, target_frames=twin.target_frames) for row, twin in twins.items()],
    )


def _compute(corpus: Corpus, row: Utterance, spec: InputSpec, preprocessing: Preprocessing) -> dict[str, Any]:
    filtered = Feed(corpus.load(row), spec, preprocessing, "the corpus's first row").filtered()
    signal = filtered.signal
    arrays: dict[str, Any] = {"reading": reading_text(filtered, spec, preprocessing)}
    emg = preprocessing.frames(signal, rate_hz=spec.sample_rate_hz)
    if row.mode == "silent":
        arrays |= {"emg": emg, "frames": len(emg), "labels": []}
        if row.target:
            log_mel = mel.log_mel(corpus.speech(row))
            arrays |= {"mel": log_mel, "phones": np.full(len(log_mel), -1), "target_frames": len(log_mel)}
        return arrays
    speech = corpus.speech(row)
    emg_seconds = len(signal) / spec.sample_rate_hz
    audio_seconds = len(speech) / mel.SAMPLE_RATE_HZ
    require_same_length(EMG=emg_seconds, audio=audio_seconds)
    log_mel = mel.log_mel(speech)[: len(emg)]
    phones = corpus.phones(row)
    if phones:
        require_same_length(TextGrid=phones[-1].end_seconds, audio=audio_seconds)
    # Each frame's place in `labels`, or -1.
    places = np.full(len(log_mel), -1)
    for place, (start, end, _) in enumerate(phones):
        places[round(start * mel.FRAME_RATE_HZ) : round(end * mel.FRAME_RATE_HZ)] = place
    targets = {"mel": log_mel, "phones": places, "labels": [phone.label for phone in phones]}
    return arrays | targets | {"emg": emg[: len(log_mel)], "frames": len(log_mel)}
