"""Gowda, Comstock and Miller's data, as published (osf.io/65vbx): three pickles in one folder."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from emg2speech.recordings import Recording
from emg2speech_export.checkpoints.pickles import unpickle
from emg2speech_training.corpora.corpus import Corpus, Rig
from emg2speech_training.corpora.digests import digest_of
from emg2speech_training.corpora.table import Split, Utterance
from emg2speech_training.errors import CorpusError

DATA = "DATA.pkl"
_TEXTS = "textLABELS.pkl"
_UNITS = "HuBERTLABELS.pkl"
_TEST_INDICES = "dataSplit.npy"  # Only the ALS data has it.
_SENTENCES = 9660
_VALIDATION_FROM = 8500
_TEST_FROM = 9260
_UNIT_COUNT = 100


@dataclass(frozen=True)
class PickledCorpus(Corpus):
    signals: dict[str, Any] = field(default_factory=dict)

    def load(self, row: Utterance) -> Recording:
        return Recording(np.asarray(self.signals[row.emg]), name=row.emg)

    def digest(self, row: Utterance) -> str:
        return digest_of([self.folder / DATA, self.folder / _UNITS])


def read_pickles(folder: Path) -> Corpus:
    """A pickle cannot be read in parts, so all the EMG is in memory."""
    try:
        signals, texts, units = (list(unpickle(folder / name)) for name in (DATA, _TEXTS, _UNITS))
        if not len(signals) == len(texts) == len(units):
            raise ValueError(f"they hold {len(signals)} recordings, {len(texts)} texts and {len(units)} unit sequences")
        labels = [np.array(each, np.int64).ravel() for each in units]
        if not all(0 <= each.min() <= each.max() < _UNIT_COUNT for each in labels):
            raise ValueError(f"a unit is not from 0 to {_UNIT_COUNT - 1}")
        tests = set(np.load(folder / _TEST_INDICES).tolist()) if (folder / _TEST_INDICES).exists() else None
    except Exception as error:  # A damaged pickle fails in many ways.
        raise CorpusError(f"Cannot read {DATA}, {_TEXTS} and {_UNITS} in {folder}: {error}.") from error

    def split(index: int) -> Split:
        if tests is not None:
            return "test" if index in tests else "train"
        place = (index + 0.5) * _SENTENCES / len(texts)
        return "train" if place < _VALIDATION_FROM else "validation" if place < _TEST_FROM else "test"

    rows = [Utterance(emg=f"{DATA}[{i}]", split=split(i), text=str(text)) for i, text in enumerate(texts)]
    named = [dict(zip((row.emg for row in rows), each, strict=True)) for each in (labels, signals)]
    return PickledCorpus(folder, Rig(sample_rate_hz=5000), rows, filtered=True, units=named[0], signals=named[1])
