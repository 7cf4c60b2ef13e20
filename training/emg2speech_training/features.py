"""A corpus as encoder inputs and targets. They are cached on disk, and only a batch is ever in memory."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from emg2speech import mel
from emg2speech.arrays import Float32
from emg2speech.conditioning import filtered, samples_of
from emg2speech.health import faulty_channels
from emg2speech.options import time_first
from emg2speech.preprocessing import CausalFrame, Frame, HighPass, InputSpec, Notch, Preprocessing, SoftClip, amplitude
from emg2speech_training import stores
from emg2speech_training.alignment import SILENCE
from emg2speech_training.corpus import Corpus, Utterance
from emg2speech_training.errors import CorpusError

NO_PHONE = -100
_UNRELIABLE_SHARE = 0.05  # Of the utterances.
_LARGEST_MISMATCH_SECONDS = 0.25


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


def extract(corpus: Corpus, cache: Path, *, causal: bool, with_silent: bool = True) -> Features:
    """Read every row but the test rows, and fit the gain and the phone set to them."""
    rows = corpus.training_rows(with_silent=with_silent)
    spec, framing = input_spec(corpus, rows), CausalFrame() if causal else Frame()
    filters = (Notch(up_to_hz=min(Notch().up_to_hz, spec.sample_rate_hz / 2)), HighPass())
    steps = Preprocessing(causal=causal, filters=filters, features=(framing,))
    levels, labels, faults = [], set[str](), Counter[int]()

    def store(row: Utterance) -> Stored:
        corpus.voiced_twin(row)
        path = stores.stored(cache, [row, spec, steps, corpus.stamp(row)], lambda: _compute(corpus, row, spec, steps))
        with np.load(path) as saved:
            levels.append(float(saved["amplitude"]))
            labels.update(saved["labels"].tolist())
            faults.update(saved["faults"].tolist())
            return Stored(row, path, int(saved["frames"]), path, int(saved["frames"]))

    stored = corpus.read_each(rows, store)
    twins = {row: stored[corpus.voiced_twin(row)] for row in stored}
    level = float(np.median(levels))
    unreliable = tuple(sorted(channel for channel, count in faults.items() if count > _UNRELIABLE_SHARE * len(rows)))
    return Features(
        msgspec.structs.replace(spec, amplitude=level, unreliable_channels=unreliable),
        msgspec.structs.replace(steps, features=(framing, SoftClip(gain=1 / level))),
        (*sorted(labels - {SILENCE}), SILENCE),
        [replace(stored[row], target=twin.path, target_frames=twin.frames) for row, twin in twins.items()],
    )


def input_spec(corpus: Corpus, rows: Sequence[Utterance]) -> InputSpec:
    """The channel count is that of the first row that has a file. The others are reported with the bad rows."""
    first = next((row for row in rows if (corpus.folder / row.emg).exists()), rows[0])
    rig = {key: value for key, value in msgspec.structs.asdict(corpus.rig).items() if key != "language"}
    try:
        return msgspec.convert(rig | {"channels": time_first(corpus.load(first).samples).shape[1]}, InputSpec)
    except msgspec.ValidationError as error:
        raise CorpusError(f"{corpus.folder}'s settings cannot be used: {error}.") from error


def _compute(corpus: Corpus, row: Utterance, spec: InputSpec, steps: Preprocessing) -> dict[str, Any]:
    recording, model = corpus.load(row), "the corpus's first row"
    signal = filtered(recording, spec, steps, model=model)
    arrays = {"amplitude": amplitude(signal), "faults": list(faulty_channels(samples_of(recording, spec, model)))}
    emg = steps.frames(signal, rate_hz=spec.sample_rate_hz)
    if row.mode == "silent":
        return arrays | {"emg": emg, "frames": len(emg), "labels": []}
    speech = corpus.speech(row)
    emg_seconds, audio_seconds = len(signal) / spec.sample_rate_hz, len(speech) / mel.SAMPLE_RATE_HZ
    if abs(emg_seconds - audio_seconds) > _LARGEST_MISMATCH_SECONDS:
        raise ValueError(f"its EMG lasts {emg_seconds:.2f} s but its audio {audio_seconds:.2f} s (check the rate)")
    log_mel, phones = mel.log_mel(speech)[: len(emg)], corpus.phones(row)
    # Each frame's place in `labels`, or -1.
    places = np.full(len(log_mel), -1)
    for place, (start, end, _) in enumerate(phones):
        places[round(start * mel.FRAME_RATE_HZ) : round(end * mel.FRAME_RATE_HZ)] = place
    targets = {"mel": log_mel, "phones": places, "labels": [phone.label for phone in phones]}
    return arrays | targets | {"emg": emg[: len(log_mel)], "frames": len(log_mel)}
