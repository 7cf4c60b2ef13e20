"""Find the table in a text file from its first lines: the separator, the decimal mark, the header and the data."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from emg2speech.errors import RecordingError

# Wider than what is parsed, so that a column of oddly written numbers is refused and not taken for labels.
_NUMBER = re.compile(
    r"[-+(\u2212]?(\d[\d.,'\xa0\u202f]*( \d{3}[\d.,]*)*|[.,]\d+)(e[-+\u2212]?\d+)?[-)]?|[-+]?(nan|inf)", re.I
)
_COMMENT = re.compile(r"\s*(%|#(?!DIV/0|N/A|NAME|NULL|NUM|REF|VALUE|#+[,;\t]))")  # But not a spreadsheet's error.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
# A comma comes after the others, since it may be their decimal mark. None is any run of spaces.
_SEPARATORS = ("\t", ";", "|", ",", None)


@dataclass(frozen=True)
class Layout:
    separator: str | None
    decimal_comma: bool
    start: int  # The index of the first line of data.
    preamble: str
    headers: list[list[str]]  # The rows above the data that are as wide as it.
    rows: list[list[str]]  # The first rows of data.
    numeric: list[int]  # The columns that hold numbers.


def cells_of(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return line.split()
    return [
        cell.strip() for cell in next(csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True), [])
    ]


def is_blank(line: str) -> bool:
    return bool(_COMMENT.match(line)) or not line.strip(' \t\r\n,;|"')


def find_layout(lines: Sequence[str], name: str) -> Layout:
    filled = [index for index, line in enumerate(lines) if not is_blank(line)]
    if not filled:
        raise RecordingError(f"{name} is empty: it holds no table.")
    # The later lines are surely data, though the very last may be cut short.
    probe = lines[filled[-1 - len(filled) // 4]]
    separator = max(_SEPARATORS, key=lambda candidate: _share_of_numbers(cells_of(probe, candidate)) >= 0.5)
    if separator == "," and re.fullmatch(r"\s*(-?\d+,\d+ +)+-?\d+,\d+\s*", probe):
        separator = None
    rows = {index: cells_of(line, separator) for index, line in enumerate(lines)}
    model = cells_of(probe, separator)
    numeric = [column for column, cell in enumerate(model) if _NUMBER.fullmatch(cell)]
    if not numeric:
        raise RecordingError(f"{name} has no table of numbers in UTF-8 text: a line reads {probe.strip()[:60]!r}.")

    def is_data(cells: list[str]) -> bool:
        if (
            cells[-len(numeric) :] in ([str(first + n) for n in range(len(numeric))] for first in (0, 1))
            and len(numeric) > 2
        ):
            return False  # Columns named by their numbers.
        if len(cells) > 1 and cells[0] == "" and cells[1:] == [str(n) for n in range(len(cells) - 1)]:
            return False
        return 2 * sum(column < len(cells) and bool(_NUMBER.fullmatch(cells[column])) for column in numeric) > len(
            numeric
        )

    start = next((index for index in filled if is_data(rows[index])), filled[-1])
    data = [rows[index] for index in filled if index >= start]
    # A column stays a column even if the probed line has a hole in it.
    numeric = [
        c for c in range(len(model)) if 2 * sum(c < len(r) and bool(_NUMBER.fullmatch(r[c])) for r in data) > len(data)
    ]
    above = (cells_of(lines[index].lstrip("#% "), separator) for index in range(start))
    headers = [row for row in above if numeric and len(row) > numeric[-1] and 2 * sum(map(bool, row)) > len(numeric)]
    numbers = [row[column] for row in data for column in numeric if column < len(row)]
    return Layout(separator, _has_decimal_commas(numbers, name), start, "".join(lines[:start]), headers, data, numeric)


def _share_of_numbers(cells: list[str]) -> float:
    """Of the filled cells, and 0 if the line was not split at all."""
    filled = [cell for cell in cells if cell]
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) / len(filled) if len(cells) > 1 and filled else 0


def _has_decimal_commas(numbers: list[str], name: str) -> bool:
    with_comma = [number for number in numbers if "," in number]
    if with_comma and (all(map(_GROUPED.fullmatch, with_comma)) or any("." in number for number in numbers)):
        raise RecordingError(
            f"In {name}, the comma in {with_comma[0]} may mark thousands or decimals. "
            "Save it with decimal points and no thousands separator."
        )
    return bool(with_comma)
