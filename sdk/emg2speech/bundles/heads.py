"""What the columns of a CTC encoder's scores mean."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Literal

from emg2speech.storage import Schema

HeadName = Literal["units", "phones", "text"]


class Head(Schema, frozen=True, kw_only=True):
    """One log-probability for each symbol, and then one for the blank. A model's heads lie side by side."""

    name: HeadName
    symbols: tuple[str, ...]


def numbered(count: int) -> tuple[str, ...]:
    """Symbols that have no names."""
    return tuple(map(str, range(count)))


def head_columns(heads: Sequence[Head]) -> dict[HeadName, slice]:
    edges = accumulate((len(head.symbols) + 1 for head in heads), initial=0)
    return {head.name: slice(*span) for head, span in zip(heads, pairwise(edges), strict=True)}
