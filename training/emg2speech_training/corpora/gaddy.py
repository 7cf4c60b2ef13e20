"""Gaddy and Klein's data set, as published (doi 10.5281/zenodo.4064408)."""

from pathlib import Path

import msgspec

from emg2speech_training.corpora.corpus import Corpus, Rig
from emg2speech_training.corpora.table import Split, Utterance
from emg2speech_training.errors import CorpusError

_PARTS = ("voiced_parallel_data", "nonparallel_data", "silent_parallel_data")


class _Info(msgspec.Struct):
    book: str
    sentence_index: int
    text: str


class _Splits(msgspec.Struct):
    dev: list[tuple[str, int]]
    test: list[tuple[str, int]]


def read_gaddy(folder: Path, split_file: Path | None) -> Corpus:
    """A folder with `emg_data`, `text_alignments` and a split file."""
    splits = _read_splits(folder, split_file)
    rows = []
    for path in (path for part in _PARTS for path in sorted(folder.glob(f"emg_data/{part}/*/*_info.json"))):
        try:
            info = msgspec.json.decode(path.read_bytes(), type=_Info)
        except (OSError, ValueError) as error:
            raise CorpusError(f"Cannot read {path}: {error}.") from error
        if info.sentence_index < 0:  # A clip of silence between sentences.
            continue
        stem = path.relative_to(folder).as_posix().removesuffix("_info.json")
        session = path.parent.name
        grid = f"text_alignments/{session}/{session}_{Path(stem).name}_audio.TextGrid"
        silent = path.parent.parent.name == "silent_parallel_data"
        rows.append(
            Utterance(
                emg=f"{stem}_emg.npy",
                audio="" if silent else f"{stem}_audio_clean.flac",
                alignment=grid if not silent and (folder / grid).exists() else "",
                mode="silent" if silent else "voiced",
                split=splits.get((info.book, info.sentence_index), "train"),
                text=info.text,
                sentence=f"{info.book} {info.sentence_index}",
            )
        )
    if not any(row.alignment for row in rows):
        raise CorpusError(f"{folder} needs the data set's text_alignments folder beside emg_data.")
    return Corpus(folder, Rig(sample_rate_hz=1000, microvolts_per_unit=1.0), rows, stress_digits=True)


def _read_splits(folder: Path, path: Path | None) -> dict[tuple[str, int], Split]:
    found = [path] if path else sorted(folder.glob("testset*.json"))
    if len(found) != 1:
        raise CorpusError(
            f"{folder} has {len(found)} files named testset*.json. Name the one to use with --split-file."
        )
    try:
        splits = msgspec.json.decode(found[0].read_bytes(), type=_Splits)
    except (OSError, ValueError) as error:
        raise CorpusError(f"Cannot read the split file {found[0]}: {error}.") from error
    named: dict[Split, list[tuple[str, int]]] = {"validation": splits.dev, "test": splits.test}
    return {sentence: split for split, sentences in named.items() for sentence in sentences}
