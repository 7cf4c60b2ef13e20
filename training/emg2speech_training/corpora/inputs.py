"""What a corpus's recordings are like, as a model states it."""

from collections.abc import Sequence

import msgspec

from emg2speech.preprocessing import InputSpec
from emg2speech.recordings import time_first
from emg2speech_training.corpora.corpus import Corpus, Utterance
from emg2speech_training.errors import CorpusError


def input_spec(corpus: Corpus, rows: Sequence[Utterance]) -> InputSpec:
    """The channel count is that of the first row that has a file. The others are reported with the bad rows."""
    first = next((row for row in rows if (corpus.folder / row.emg).exists()), rows[0])
    rig = {key: value for key, value in msgspec.structs.asdict(corpus.rig).items() if key != "language"}
    try:
        return msgspec.convert(rig | {"channels": time_first(corpus.load(first).samples).shape[1]}, InputSpec)
    except msgspec.ValidationError as error:
        raise CorpusError(f"{corpus.folder}'s settings cannot be used: {error}.") from error
