"""What a corpus's recordings are like, as a model states it."""

import statistics
from collections.abc import Mapping, Sequence

import msgspec

from emg2speech.preprocessing import InputSpec
from emg2speech.recordings import time_first
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.errors import CorpusError, refuse_bad_rows

_WIDEST_RATIO = 30  # In eleven EMG-UKA sessions, every row is within about 1.5 times its session's median.


def input_spec(corpus: Corpus, rows: Sequence[Utterance]) -> InputSpec:
    """The channel count is that of the first row that has a file. The others are reported with the bad rows."""
    first = next((row for row in rows if (corpus.folder / row.emg).exists()), rows[0])
    rig = {key: value for key, value in msgspec.structs.asdict(corpus.rig).items() if key != "language"}
    try:
        return msgspec.convert(rig | {"channels": time_first(corpus.load(first).samples).shape[1]}, InputSpec)
    except msgspec.ValidationError as error:
        raise CorpusError(f"{corpus.folder}'s settings cannot be used: {error}.") from error


def usual_level(corpus: Corpus, levels: Mapping[Utterance, float]) -> float:
    """The median of the rows' levels. A row far from it is in another unit, or had a loose lead."""
    usual = statistics.median(levels.values())
    problems = [
        f"{row.emg}: its level is {level:.3g}, where the usual one is {usual:.3g} (check its unit)"
        for row, level in levels.items()
        if not usual / _WIDEST_RATIO <= level <= usual * _WIDEST_RATIO
    ]
    refuse_bad_rows(corpus.folder, problems)
    return usual
