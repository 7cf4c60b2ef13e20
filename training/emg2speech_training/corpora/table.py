"""`utterances.csv`. Whatever could be misread is refused, since a wrong row trains or tests a model in silence."""

import csv
import difflib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from emg2speech.recordings import READERS
from emg2speech_training.corpora.scripts import closed_up
from emg2speech_training.errors import CorpusError, refuse_bad_rows

Split = Literal["train", "validation", "test"]

# What the cells of a column look like, to know it under another name.
_LOOKS = {"mode": r"voiced|silent", "alignment": r".*\.textgrid"}


class Utterance(msgspec.Struct, frozen=True, kw_only=True):
    """One row of the table. Paths are relative to the folder."""

    emg: str
    audio: str = ""
    alignment: str = ""
    mode: Literal["voiced", "silent"] = "voiced"
    split: Split = "train"
    text: str = ""
    sentence: str = ""  # Rows that share this say the same thing. The default is the text.
    target: str | msgspec.UnsetType = msgspec.UNSET  # For a silent row: anybody's recording of its text.

    @property
    def key(self) -> str:
        words = " ".join(re.findall(r"\w+", self.text.casefold()))
        return self.sentence or closed_up(words) or self.emg


_COLUMNS = Utterance.__struct_fields__


class _Header(NamedTuple):
    line: int  # From 1.
    separator: str
    names: list[str]


class _Record(NamedTuple):
    line: int
    cells: list[str]
    has_stray_quote: bool


def read_table(path: Path) -> list[Utterance]:
    lines = path.read_text("utf-8-sig").splitlines(keepends=True)
    header = _find_header(lines, path)
    records = list(_records(lines, header))
    _check_columns(header.names, records, path)
    # Some programs end every row with more separators than the header has.
    width = max(len(header.names), min((len(record.cells) for record in records), default=0))
    utterances = {}
    problems = []
    for record in records:
        try:
            utterances[record.line] = _utterance(record, header.names, width)
        except ValueError as error:
            problems.append(f"line {record.line}: {error}")
    refuse_bad_rows(path, [*problems, *_repeats(utterances, path.parent)])
    return list(utterances.values())


def write_table(path: Path, utterances: Sequence[Utterance]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(_COLUMNS)
        table.writerows([cell or "" for cell in msgspec.structs.astuple(row)] for row in utterances)


def _find_header(lines: Sequence[str], path: Path) -> _Header:
    """A spreadsheet may have put a title above it."""
    for number, line in enumerate(lines, 1):
        for separator in ",;\t":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            names = [cell.strip().lower() for cell in cells]
            if "emg" in names and {"audio", "text"} & set(names):
                return _Header(number, separator, names)
    raise CorpusError(f"{path} has no header. Start it with: {','.join(_COLUMNS)}")


def _records(lines: Sequence[str], header: _Header) -> Iterator[_Record]:
    """Those that are not empty. A quoted cell may span lines, but not one that names a recording."""
    # Only a quote that is never closed takes in the extra line.
    reader = csv.reader([*lines[header.line :], "\n"], delimiter=header.separator, skipinitialspace=True)
    last = header.line
    for cells in reader:
        first = last + 1
        last = header.line + reader.line_num
        swallowed = (cell for line in lines[first:last] for cell in line.split(header.separator))
        is_stray = last > len(lines) or any(cell.strip().lower().endswith(tuple(READERS)) for cell in swallowed)
        if any(map(str.strip, cells)):
            yield _Record(first, [cell.strip() for cell in cells], is_stray)


def _check_columns(names: Sequence[str], records: Sequence[_Record], path: Path) -> None:
    """Other columns are ignored, unless one may be ours under another name."""
    missing = [name for name in _COLUMNS if name not in names]
    for index, name in enumerate(names):
        if name in _COLUMNS and names.count(name) > 1:
            raise CorpusError(f"{path} has two columns named {name!r}. Remove one.")
        if not name or name in _COLUMNS:
            continue
        cells = [record.cells[index].lower() for record in records if index < len(record.cells)]
        meant = _meant_column(name, [cell for cell in cells if cell], missing)
        if meant:
            raise CorpusError(f"{path} has an unknown column, {name!r}. Remove it, or rename it to {meant}.")
        if "split" in missing:
            raise CorpusError(
                f"{path} has an unknown column, {name!r}, and no column named split, so every row would be trained on. "
                "Rename it to split, or add that column."
            )


def _meant_column(name: str, cells: Sequence[str], missing: Sequence[str]) -> str | None:
    for column, look in _LOOKS.items():
        if column in missing and cells and all(re.fullmatch(look, cell) for cell in cells):
            return column
    misspelled = difflib.get_close_matches(name, missing, 1, cutoff=0.9)
    return misspelled[0] if misspelled else None


def _utterance(record: _Record, names: Sequence[str], width: int) -> Utterance:
    if record.has_stray_quote:
        raise ValueError('a quote is not closed on its row (write a quote inside quotes as "")')
    named = max(index for index, name in enumerate(names) if name) + 1
    if len(record.cells) > width or any(record.cells[named:]):
        raise ValueError(
            f"it has {len(record.cells)} cells, but the header has {named} (put quotes around text with a separator)"
        )
    row = {name: cell for name, cell in zip(names, record.cells, strict=False) if cell}
    row |= {name: row[name].lower() for name in ("mode", "split") if name in row}
    return msgspec.convert(row, Utterance)


def _repeats(utterances: dict[int, Utterance], folder: Path) -> Iterator[str]:
    """A file on two rows could be both trained and tested on. A silent row's audio is never read."""
    lines: dict[str, int] = {}
    for line, row in utterances.items():
        for name in filter(None, (row.emg, row.audio) if row.mode == "voiced" else (row.emg,)):
            first = lines.setdefault(os.path.realpath(folder / name), line)
            if first != line:
                yield f"line {line}: {name} is also on line {first}"
                break
