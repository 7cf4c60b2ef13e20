"""Gaddy and Klein's data set, as published (doi 10.5281/zenodo.4064408).

It has no table to edit, so what his own reader lets pass must not stop training here.
"""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np
import soundfile

from emg2speech import mel
from emg2speech.arrays import Float32
from emg2speech.recordings import Recording
from emg2speech_training.corpora.corpus import Corpus, Rig
from emg2speech_training.corpora.table import Split, Utterance
from emg2speech_training.corpora.textgrids import Phone
from emg2speech_training.errors import BadRowsError, CorpusError

_PARTS = ("voiced_parallel_data", "nonparallel_data", "silent_parallel_data")
_USUAL_SPLITS = "testset_largedev.json"
_RATE_HZ = 1000
_ORDINARY_MISMATCH_SECONDS = 0.1  # Training drops so small a remainder from any corpus.
_MOST_SKIPPED_SHARE = 0.05  # More than this is a damaged copy.
_Result = TypeVar("_Result")
_logger = logging.getLogger("emg2speech")


class _Info(msgspec.Struct):
    book: str
    sentence_index: int
    text: str


class _Splits(msgspec.Struct):
    dev: list[tuple[str, int]]
    test: list[tuple[str, int]]


@dataclass(frozen=True)
class _Published(Corpus):
    # Where each row ends whose EMG and audio are of unequal length.
    cut_seconds: Mapping[str, float] = field(default_factory=dict)

    def load(self, row: Utterance) -> Recording:
        recording = super().load(row)
        if row.emg not in self.cut_seconds:
            return recording
        kept, rest = np.split(recording.samples, [round(self.cut_seconds[row.emg] * _RATE_HZ)])
        return replace(recording, samples=kept, after=Recording(rest) if len(rest) else recording.after)

    def speech(self, row: Utterance) -> Float32:
        samples = super().speech(row)
        end = self.cut_seconds.get(row.emg)
        return samples[: round(end * mel.SAMPLE_RATE_HZ)] if end else samples

    def phones(self, row: Utterance) -> list[Phone]:
        end = self.cut_seconds.get(row.emg, np.inf)
        begun = (phone for phone in super().phones(row) if phone.start_seconds < end)
        return [phone._replace(end_seconds=min(phone.end_seconds, end)) for phone in begun]


def read_gaddy(folder: Path, split_file: Path | None) -> Corpus:
    """A folder with `emg_data`, `text_alignments` and a split file."""
    splits = _read_splits(folder, split_file)
    # The leading digit leaves out the ._ files that macOS puts in archives.
    paths = (path for part in _PARTS for path in sorted(folder.glob(f"emg_data/{part}/*/[0-9]*_info.json")))
    listed = [row for path in paths if (row := _row(folder, path, splits))]
    rows = [row for row in listed if row.split != "train" or re.search("[A-Za-z]", row.text)]
    if not any(row.alignment for row in rows):
        raise CorpusError(f"{folder} needs the data set's text_alignments folder beside emg_data.")
    cuts = {row.emg: seconds for row in rows if (seconds := _cut_seconds(folder, row))}
    if len(rows) < len(listed):
        _logger.warning("Training rows skipped for having no words in their text: %d.", len(listed) - len(rows))
    if cuts:
        _logger.warning("Rows with EMG and audio of unequal length, cut to the shorter: %d.", len(cuts))
    rig = Rig(sample_rate_hz=_RATE_HZ, microvolts_per_unit=1.0)
    return _Published(folder, rig, rows, stress_digits=True, cut_seconds=cuts)


def skipping_odd_rows(corpus: Corpus, prepare: Callable[[Corpus], _Result]) -> _Result:
    """`prepare`, without the few rows of this data set that it refuses. Any other corpus's refusal stands."""
    if not isinstance(corpus, _Published):
        return prepare(corpus)
    total = len(corpus.utterances)
    problems: list[str] = []
    while True:
        try:
            prepared = prepare(corpus)
        except BadRowsError as error:
            named = {problem.partition(": ")[0] for problem in error.problems}
            kept = [row for row in corpus.utterances if row.emg not in named]
            problems += error.problems
            if len(kept) == len(corpus.utterances) or total - len(kept) > _MOST_SKIPPED_SHARE * total:
                raise CorpusError(f"{error} That is too many to skip, so check this copy of the data set.") from error
            corpus = replace(corpus, utterances=kept)
        else:
            if problems:
                _logger.warning("Skipped %d of %d rows: %s.", len(problems), total, "; ".join(problems))
            return prepared


def _row(folder: Path, path: Path, splits: Mapping[tuple[str, int], Split]) -> Utterance | None:
    try:
        info = msgspec.json.decode(path.read_bytes(), type=_Info)
    except (OSError, ValueError) as error:
        raise CorpusError(f"Cannot read {path}: {error}.") from error
    if info.sentence_index < 0:  # A clip of silence between sentences.
        return None
    stem = path.relative_to(folder).as_posix().removesuffix("_info.json")
    session = path.parent.name
    grid = f"text_alignments/{session}/{session}_{Path(stem).name}_audio.TextGrid"
    silent = path.parent.parent.name == "silent_parallel_data"
    return Utterance(
        emg=f"{stem}_emg.npy",
        audio="" if silent else f"{stem}_audio_clean.flac",
        alignment=grid if not silent and (folder / grid).exists() else "",
        mode="silent" if silent else "voiced",
        split=splits.get((info.book, info.sentence_index), "train"),
        text=info.text,
        sentence=f"{info.book} {info.sentence_index}",
    )


def _cut_seconds(folder: Path, row: Utterance) -> float | None:
    """From the files' headers alone."""
    if not row.audio:
        return None
    try:
        emg_seconds = len(np.load(folder / row.emg, mmap_mode="r")) / _RATE_HZ
        audio_seconds: float = soundfile.info(folder / row.audio).duration
    except (OSError, EOFError, TypeError, ValueError, soundfile.SoundFileError):
        return None  # Whatever reads the row will name it.
    return min(emg_seconds, audio_seconds) if abs(emg_seconds - audio_seconds) > _ORDINARY_MISMATCH_SECONDS else None


def _read_splits(folder: Path, path: Path | None) -> dict[tuple[str, int], Split]:
    found = [path] if path else [*folder.glob(_USUAL_SPLITS)] or sorted(folder.glob("testset*.json"))
    if len(found) != 1:
        raise CorpusError(
            f"{folder} has no {_USUAL_SPLITS}, and {len(found)} other files named testset*.json. "
            "Name the one to use with --split-file."
        )
    try:
        splits = msgspec.json.decode(found[0].read_bytes(), type=_Splits)
    except (OSError, ValueError) as error:
        raise CorpusError(f"Cannot read the split file {found[0]}: {error}.") from error
    named: dict[Split, list[tuple[str, int]]] = {"validation": splits.dev, "test": splits.test}
    return {sentence: split for split, sentences in named.items() for sentence in sentences}
