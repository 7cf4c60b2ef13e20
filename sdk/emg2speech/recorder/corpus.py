"""A corpus folder that grows a row at a time. Each file appears whole, and the table names it only after that."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import msgspec
import numpy as np

from emg2speech.errors import OutputError
from emg2speech.recorder.takes import Take
from emg2speech.recordings import Sidecar, microvolts_in
from emg2speech.sources import Source
from emg2speech.storage import write_whole

_SETTINGS = "corpus.json"
_TABLE = "utterances.csv"
_LOCK = ".recording"
_COLUMNS = ("emg", "audio", "mode", "split", "text")

Row = dict[str, str]


@contextmanager
def open_corpus(folder: Path, source: Source) -> Iterator["Corpus"]:
    is_corpus = (folder / _SETTINGS).exists()
    if folder.is_file() or (not is_corpus and any(not path.name.startswith(".") for path in folder.glob("*"))):
        raise OutputError(f"{folder} holds other things than a corpus. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / _LOCK, blocking=False):
            yield Corpus(folder, source)
    except filelock.Timeout as error:
        raise OutputError(f"Another command is recording into {folder}. Stop it, or name another folder.") from error


class Corpus:
    """A take that is replaced stays in the folder, and only leaves the table."""

    def __init__(self, folder: Path, source: Source) -> None:
        self._folder = folder
        about = source.about
        names = about.channel_names
        self._stated_mains_hz = about.mains_hz
        self._sidecar = Sidecar(
            sample_rate_hz=source.rate_hz,
            units=about.units if microvolts_in(about.units) else None,
            channel_names=names if names and len(set(names)) == len(names) else None,
        )
        self._check_rig(source.channels)
        self.rows = self._read_table()[2]

    def add(self, take: Take, *, text: str, split: str, mains_hz: float | None) -> None:
        """In place of any row with this text and mode."""
        folder = self._folder
        mains_hz = self._stated_mains_hz or mains_hz
        if not (folder / _SETTINGS).exists():
            write_whole(folder / _SETTINGS, msgspec.json.format(msgspec.json.encode(self._rig(mains_hz))))
        numbers = (re.fullmatch(r"\d+", path.stem) for path in folder.iterdir())
        stem = f"{max((int(number[0]) for number in numbers if number), default=0) + 1:05}"
        array = io.BytesIO()
        np.save(array, take.emg.astype(np.float32))
        write_whole(folder / f"{stem}.json", msgspec.json.encode(self._sidecar))
        write_whole(folder / f"{stem}.npy", array.getvalue())
        row = {"emg": f"{stem}.npy", "audio": "", "mode": "silent", "split": split, "text": text}
        if take.audio:
            # Unmarked, so that no command takes it for an earlier output.
            write_whole(folder / f"{stem}.flac", take.audio.encoded("FLAC"))
            row |= {"audio": f"{stem}.flac", "mode": "voiced"}
        self._write_table(row)

    def has(self, text: str, mode: str) -> bool:
        return any(_is_row_of(row, text, mode) for row in self.rows)

    def _rig(self, mains_hz: float | None) -> dict[str, Any]:
        sidecar = self._sidecar
        rig = {
            "sample_rate_hz": sidecar.sample_rate_hz,
            "microvolts_per_unit": microvolts_in(sidecar.units),
            "mains_hz": mains_hz,
            "channel_names": sidecar.channel_names,
        }
        return {key: value for key, value in rig.items() if value}

    def _check_rig(self, channels: int) -> None:
        path = self._folder / _SETTINGS
        if not path.exists():
            return
        try:
            stored = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, Any])
            widths = {min(np.load(file, mmap_mode="r").shape) for file in sorted(self._folder.glob("[0-9]*.npy"))[:1]}
        except ValueError as error:
            raise OutputError(f"Cannot go on with {self._folder}: {error}.") from error
        now = msgspec.json.decode(msgspec.json.encode(self._rig(None)))
        for key in ("sample_rate_hz", "microvolts_per_unit", "channel_names"):
            if stored.get(key) != now.get(key):
                raise OutputError(
                    f"{self._folder} was recorded with {key} {stored.get(key)}, but the source has {now.get(key)}. "
                    "Give the same options as before, or name a new folder."
                )
        if widths - {channels}:
            raise OutputError(
                f"{self._folder} has {widths.pop()} channels, but the source has {channels}. Give --channels."
            )

    def _read_table(self) -> tuple[str, list[str], list[Row]]:
        """Its separator, columns and rows. It may have been saved again by a spreadsheet, with more columns."""
        path = self._folder / _TABLE
        if not path.exists():
            return ",", list(_COLUMNS), []
        try:
            lines = path.read_text("utf-8-sig").splitlines(keepends=True)
            separator = max(",;\t", key="".join(lines[:1]).count)
            cells = [row for row in csv.reader(lines, delimiter=separator, strict=True) if any(row)]
        except (UnicodeError, csv.Error) as error:
            raise OutputError(f"Cannot go on with {path}: {error}. Mend it.") from error
        columns = [name.strip().lower() for name in cells[0]] if cells else []
        if (
            not {"emg", "text"} <= set(columns)
            or len(set(columns)) < len(columns)
            or max(map(len, cells)) > len(columns)
        ):
            raise OutputError(f"Cannot go on with {path}: its first row must name each column once, with emg and text.")
        return (
            separator,
            list(dict.fromkeys([*columns, *_COLUMNS])),
            [dict(zip(columns, row, strict=False)) for row in cells[1:]],
        )

    def _write_table(self, row: Row) -> None:
        """It is read afresh, so that no edit is lost."""
        separator, columns, rows = self._read_table()
        rows = [*(other for other in rows if not _is_row_of(other, row["text"], row["mode"])), row]
        text = io.StringIO()
        table = csv.DictWriter(text, columns, delimiter=separator)
        table.writeheader()
        table.writerows(rows)
        write_whole(self._folder / _TABLE, text.getvalue().encode("utf-8-sig"))
        self.rows = rows


def _is_row_of(row: Row, text: str, mode: str) -> bool:
    return row.get("text", "").strip() == text and (row.get("mode") or "voiced").lower() == mode
