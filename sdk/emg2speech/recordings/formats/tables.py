"""Text tables: CSV and TSV, and the files of OpenBCI GUI, BrainFlow, Delsys and OpenSignals."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import numpy as np

from emg2speech.errors import RecordingError
from emg2speech.recordings import limits
from emg2speech.recordings.formats.contents import Channel, Contents, Samples
from emg2speech.recordings.formats.layout import Layout, cells_of, find_layout, is_blank
from emg2speech.recordings.formats.vendors import describe_columns

_PROBED_LINES = 600
_LONGEST_LINE = 100_000
_TYPOGRAPHY = str.maketrans("\u2212", "-", "\xa0\u202f")  # A true minus sign, and spaces between thousands.
_SUMMARY = re.compile(r'[\s",;]*(total|sum|mean|average)\b', re.IGNORECASE)
_QUOTED_DECIMAL = re.compile(r'"([-+]?\d*),(\d+(?:[eE][-+]?\d+)?)"')


@contextmanager
def open_table(path: Path) -> Iterator[Contents]:
    # Only labels can hold a byte that is not UTF-8, and a label with one odd letter is still a label.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = iter(lambda: file.readline(_LONGEST_LINE), "")
        head = list(islice(lines, _PROBED_LINES))
        if any(len(line) == _LONGEST_LINE for line in head):
            raise RecordingError(f"{path} has very long lines. Save it with a row for each sample.")
        layout = find_layout(head, str(path))
        limits.check_shape(0, len(layout.numeric), str(path))
        columns = describe_columns(layout)

        def read(channels: Sequence[Channel]) -> Samples:
            wanted = [channel.key for channel in channels] + ([] if columns.time is None else [columns.time])
            table = _parse(chain(head[layout.start :], lines), layout, wanted, str(path))
            if columns.time is None:
                return Samples(table)
            return Samples(table[:, :-1], table[:, -1], columns.seconds_per_tick, columns.times_give_rate)

        yield Contents(columns.channels, read)


def _parse(lines: Iterator[str], layout: Layout, wanted: list[int], name: str) -> np.ndarray:
    separator = layout.separator
    width = sorted(map(len, layout.rows))[len(layout.rows) // 2]
    number = 0
    line = ""
    last = ""

    def data_lines() -> Iterator[str]:
        nonlocal number, line, last
        for number, line in enumerate(lines, layout.start + 1):
            if is_blank(line):
                continue
            # A stray or missing separator would move every later value into the wrong channel.
            if (line.count(separator) + 1 if separator else len(line.split())) != width:
                cells = cells_of(line, separator)
                if len(cells) <= layout.numeric[-1] or any(cells[width:]):
                    raise RecordingError(
                        f"Line {number} of {name} has {len(cells)} values, not {width}. Mend or remove it."
                    )
            if not number % 65536:
                limits.check_shape(number, len(wanted), name)
            last = line if line.isascii() else line.translate(_TYPOGRAPHY)
            if layout.decimal_comma:
                last = _QUOTED_DECIMAL.sub(r"\1.\2", last) if separator == "," else last.replace(",", ".")
            yield last

    try:
        table = np.loadtxt(data_lines(), delimiter=separator, usecols=wanted, quotechar='"', comments=None, ndmin=2)
    except RecordingError:
        raise
    except ValueError as error:
        raise RecordingError(
            f"Line {number} of {name} lacks a plain number where one should be: {line.strip()[:80]!r}. Mend it."
        ) from error
    if _SUMMARY.match(last):
        raise RecordingError(f"{name} ends in a row that may be a summary: {last.strip()[:40]!r}. Remove that row.")
    return table
