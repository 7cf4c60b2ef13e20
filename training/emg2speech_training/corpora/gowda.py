"""Gowda, Comstock and Miller's data, as published (osf.io/65vbx): the general corpus's folder, or the ALS one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from emg2speech.arrays import Indices
from emg2speech.recordings import Recording
from emg2speech_export.checkpoints.pickles import unpickle
from emg2speech_training.corpora.corpus import Corpus, Rig
from emg2speech_training.corpora.digests import digest_of
from emg2speech_training.corpora.mapped_pickle import StoredArray, stored_arrays
from emg2speech_training.corpora.table import Split, Utterance
from emg2speech_training.errors import CorpusError

DATA = "DATA.pkl"
_TEXTS = "textLABELS.pkl"
_UNITS = "HuBERTLABELS.pkl"
_ALS_UNITS = "HuBERTLABELS.npy"
_ALS_TEST_INDICES = "dataSplit.npy"
# Each takes its rows in this order. The ALS data's test rows are taken out first.
_GENERAL_SPLIT: dict[Split, int] = {"train": 8500, "validation": 760, "test": 400}
_ALS_SPLIT: dict[Split, int] = {"train": 500, "validation": 37}
_UNIT_COUNT = 100
_Content = TypeVar("_Content")


@dataclass(frozen=True)
class PickledCorpus(Corpus):
    signals: Mapping[str, StoredArray] = field(default_factory=dict)

    def load(self, row: Utterance) -> Recording:
        return Recording(self.signals[row.emg].mapped(), name=row.emg)

    def digest(self, row: Utterance) -> str:
        return digest_of([self.folder / DATA, _units_file(self.folder)])


def read_pickles(folder: Path) -> Corpus:
    signals = _read(folder / DATA, stored_arrays)
    texts = _read(folder / _TEXTS, lambda path: [str(text) for text in unpickle(path)])
    units = _read(_units_file(folder), _units)
    if not len(signals) == len(texts) == len(units) > 0:
        raise CorpusError(
            f"{folder} has {len(signals)} recordings, {len(texts)} texts and {len(units)} unit sequences. "
            "It needs one of each for every sentence."
        )
    if (folder / _ALS_TEST_INDICES).exists():
        splits = _read(folder / _ALS_TEST_INDICES, lambda path: _als_splits(unpickle(path), len(texts)))
    else:
        splits = _in_proportion(_GENERAL_SPLIT, len(texts))
    names = [f"{DATA}[{index}]" for index in range(len(texts))]
    return PickledCorpus(
        folder,
        Rig(sample_rate_hz=5000),
        [Utterance(emg=name, split=split, text=text) for name, split, text in zip(names, splits, texts, strict=True)],
        filtered=True,
        units=dict(zip(names, units, strict=True)),
        signals=dict(zip(names, signals, strict=True)),
    )


def _read(path: Path, read: Callable[[Path], _Content]) -> _Content:
    try:
        return read(path)
    except Exception as error:  # A damaged pickle fails in many ways.
        reason = getattr(error, "strerror", None) or str(error) or "it ends too soon"
        raise CorpusError(f"Cannot read {path}: {reason}.") from error


def _units_file(folder: Path) -> Path:
    return folder / (_ALS_UNITS if (folder / _ALS_UNITS).exists() and not (folder / _UNITS).exists() else _UNITS)


def _units(path: Path) -> list[Indices]:
    units = [np.array(each, np.int64).ravel() for each in unpickle(path)]
    if not all(len(each) and 0 <= each.min() <= each.max() < _UNIT_COUNT for each in units):
        raise ValueError(f"each sentence needs units, from 0 to {_UNIT_COUNT - 1}")
    return units


def _als_splits(indices: Any, count: int) -> list[Split]:
    tests = set(np.array(indices, int).ravel().tolist())
    if not tests <= set(range(count)):
        raise ValueError(f"its test rows must be from 0 to {count - 1}")
    others = iter(_in_proportion(_ALS_SPLIT, count - len(tests)))
    return ["test" if index in tests else next(others) for index in range(count)]


def _in_proportion(sizes: Mapping[Split, int], count: int) -> list[Split]:
    """Exactly the published split for the published number of rows."""
    published = [split for split, size in sizes.items() for _ in range(size)]
    return [published[int((index + 0.5) * len(published) / count)] for index in range(count)]
