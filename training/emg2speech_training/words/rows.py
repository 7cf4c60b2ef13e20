"""A corpus as a word model's rows: their features at fine steps, their words, and any TextGrid's phones."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emg2speech.arrays import Float32, Float64, Indices
from emg2speech.bundles import Head
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.inputs import require_same_length
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.ctc.inputs import Inputs
from emg2speech_training.words import targets

STEPS = 4  # In a frame. Frames that start at other steps are new examples, and any speed has frames of its own.
_LEAST_REST_FRAMES = 10
_REST_FRAMES = 50


@dataclass(frozen=True, eq=False)
class Row:
    utterance: Utterance
    steps: NDArray[np.float16]  # (steps, electrodes, columns), on disk.
    sentence: targets.Sentence
    given: Indices | None  # Each step's state, by its TextGrid.
    # Its rest at one end as a recording of its own, which brings the noise up to full level.
    # Without such examples, a model finds words in a face at rest.
    rest: NDArray[np.float16]

    @property
    def frames(self) -> int:
        return len(self.steps[::STEPS])

    @property
    def features(self) -> Float32:
        return self.steps[::STEPS].astype(np.float32)

    @property
    def is_usable(self) -> bool:
        return bool(self.sentence) or self.given is not None


class _Spill:
    """Frames in a temporary file, so that memory does not grow with the corpus."""

    def __init__(self, file: IO[bytes], shape: tuple[int, ...]) -> None:
        self._file = file
        self._shape = shape
        self._count = 0

    def add(self, frames: Float32) -> slice:
        """Their place in `mapped`."""
        self._file.write(frames.astype(np.float16).tobytes())
        self._count += len(frames)
        return slice(self._count - len(frames), self._count)

    def mapped(self) -> NDArray[np.float16]:
        self._file.flush()
        return np.asarray(np.memmap(self._file, np.float16, "r")).reshape(-1, *self._shape)


class _Spilled(NamedTuple):
    steps: slice
    sentence: targets.Sentence
    given: Indices | None
    rest: slice


def read_rows(
    corpus: Corpus, utterances: Sequence[Utterance], inputs: Inputs, head: Head, folder: Path, *, textgrids: bool
) -> list[Row]:
    dictionary = targets.dictionary_for(corpus.folders)
    _, hop = inputs.preprocessing.framing.sizes(inputs.spec.sample_rate_hz)

    def read(utterance: Utterance) -> _Spilled:
        samples = inputs.cached(utterance)
        steps, seconds = _steps(samples, inputs)
        features = steps[::STEPS]
        sentence = targets.sentence_of(utterance.text, dictionary, head) or []
        if not len(features) or len(features) < len(targets.states_of(sentence, head)) / 2:
            raise ValueError("it is too short for its text")
        # A silent row's TextGrid could only be that of other speech.
        phones = corpus.phones(utterance) if utterance.mode == "voiced" and textgrids else []
        if phones:
            require_same_length(TextGrid=phones[-1].end_seconds, EMG=seconds[-1])
        given = targets.from_textgrid(phones, seconds, head)
        rest = inputs.frames_of(_rest(samples, targets.working_frames(features), hop))
        return _Spilled(spill.add(steps), sentence, given, spill.add(rest))

    with TemporaryFile(dir=folder) as file:
        spill = _Spill(file, inputs.preprocessing.frame_shape(inputs.spec))
        spilled = corpus.read_each(utterances, read)
        stored = spill.mapped()
    rows = [
        Row(utterance, stored[each.steps], each.sentence, each.given, stored[each.rest])
        for utterance, each in spilled.items()
    ]
    usable = [row for row in rows if row.is_usable]
    left_out = [row.utterance.text for row in rows if not row.is_usable]
    targets.report_left_out(left_out, dictionary, corpus.folder, kept=len(usable))
    return usable


def _steps(samples: Float32, inputs: Inputs) -> tuple[Float32, Float64]:
    """A frame at every step, and the time of its middle. Each offset is framed as a recording of its own would be."""
    rate_hz = inputs.spec.sample_rate_hz
    window, hop = inputs.preprocessing.framing.sizes(rate_hz)
    shifted = [inputs.frames_of(samples[round(step * hop / STEPS) :]) for step in range(STEPS)]
    steps = np.empty((sum(map(len, shifted)), *inputs.preprocessing.frame_shape(inputs.spec)), np.float32)
    for step, frames in enumerate(shifted):
        steps[step::STEPS] = frames
    return steps, (hop / STEPS * np.arange(len(steps)) + window / 2) / rate_hz


def _rest(samples: Float32, working: range, hop: int) -> Float32:
    """The longer rest at an end, there and back until it is long enough. Empty if there is too little."""
    rest = max(samples[: working.start * hop], samples[(working.stop + _LEAST_REST_FRAMES) * hop :], key=len)
    if len(rest) < _LEAST_REST_FRAMES * hop:
        return rest[:0]
    return np.resize(np.concatenate([rest, rest[::-1]]), (_REST_FRAMES * hop, rest.shape[1]))
