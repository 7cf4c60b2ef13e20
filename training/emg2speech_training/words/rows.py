"""A corpus as a word model's rows: their features at fine steps, their words, and any TextGrid's phones."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from numpy.typing import NDArray

from emg2speech.arrays import Float32, Indices
from emg2speech.bundles import Head
from emg2speech_export.language.dictionaries import listed
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.inputs import require_same_length
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.ctc.inputs import Inputs
from emg2speech_training.errors import CorpusError
from emg2speech_training.words import targets

STEPS = 4  # In a frame. Frames that start at other steps are new examples, and any speed has frames of its own.
_logger = logging.getLogger("emg2speech")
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


def read_rows(
    corpus: Corpus, utterances: Sequence[Utterance], inputs: Inputs, head: Head, folder: Path, *, textgrids: bool
) -> list[Row]:
    dictionary = targets.dictionary_for(corpus.folders)
    rate_hz = inputs.spec.sample_rate_hz
    window, hop = inputs.preprocessing.framing.sizes(rate_hz)
    shape = inputs.preprocessing.frame_shape(inputs.spec)
    places: dict[Utterance, tuple[slice, slice]] = {}

    with TemporaryFile(dir=folder) as file:

        def spill(values: Float32) -> slice:
            start = file.tell() // (2 * shape[0] * shape[1])
            file.write(values.astype(np.float16).tobytes())
            return slice(start, start + len(values))

        def read(utterance: Utterance) -> tuple[targets.Sentence, Indices | None]:
            samples = inputs.cached(utterance)
            offsets = [round(step * hop / STEPS) for step in range(STEPS)]
            shifted = [inputs.frames_of(samples[offset:]) for offset in offsets]
            steps = np.empty((sum(map(len, shifted)), *shape), np.float32)
            for step, frames in enumerate(shifted):
                steps[step::STEPS] = frames
            features = shifted[0]
            sentence = targets.sentence_of(utterance.text, dictionary, head) or []
            if not len(features) or len(features) < len(targets.states_of(sentence, head)) / 2:
                raise ValueError("it is too short for its text")
            seconds = (hop / STEPS * np.arange(len(steps)) + window / 2) / rate_hz
            # A silent row's TextGrid could only be that of other speech.
            phones = corpus.phones(utterance) if utterance.mode == "voiced" and textgrids else []
            if phones:
                require_same_length(TextGrid=phones[-1].end_seconds, EMG=seconds[-1])
            given = targets.from_textgrid(phones, seconds, head)
            rest = _rest(samples, targets.working_frames(features), hop)
            places[utterance] = spill(steps), spill(inputs.frames_of(rest))
            return sentence, given

        found = corpus.read_each(utterances, read)
        file.flush()
        stored = np.asarray(np.memmap(file, np.float16, "r")).reshape(-1, *shape)
    rows = [Row(each, stored[places[each][0]], *found[each], rest=stored[places[each][1]]) for each in found]
    usable = [row for row in rows if row.sentence or row.given is not None]
    unspelled = (row.utterance.text for row in rows if not row.sentence)
    unknown = {word for text in unspelled for word in targets.plain_words(text, dictionary)} - dictionary.keys()
    cause = f"the dictionary lacks {listed(unknown)}. Put their phones in the corpus's {targets.LEXICON}."
    if not usable:
        raise CorpusError(f"No row of {corpus.folder} can be used, since {cause}")
    if len(usable) < len(rows):
        _logger.warning("%d rows are left out, since %s", len(rows) - len(usable), cause)
    return usable


def _rest(samples: Float32, working: range, hop: int) -> Float32:
    """The longer rest at an end, there and back until it is long enough. Empty if there is too little."""
    rest = max(samples[: working.start * hop], samples[(working.stop + _LEAST_REST_FRAMES) * hop :], key=len)
    if len(rest) < _LEAST_REST_FRAMES * hop:
        return rest[:0]
    return np.resize(np.concatenate([rest, rest[::-1]]), (_REST_FRAMES * hop, rest.shape[1]))
