"""What the columns of an encoder's scores mean."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Annotated, Literal

import msgspec

from emg2speech.storage import Schema

HeadName = Literal["units", "phones", "text"]
SILENCE = "sil"


class Head(Schema, frozen=True, kw_only=True):
    """A model's heads lie side by side.

    A CTC head has a log-probability for each symbol, and then one for the blank. A head with `states` has no blank,
    and so many log-likelihoods for each symbol, which a phone passes through in turn. Silence uses only its first.

    A `paired` head has two states, and a column of each for every neighbour: the first state's is the phone before,
    and the second's the phone after. Silence lies beyond both ends of a recording.
    """

    name: HeadName
    symbols: tuple[str, ...]
    states: Annotated[int, msgspec.Meta(ge=0, le=8)] = 0
    paired: bool = False

    def __post_init__(self) -> None:
        if self.paired and (self.states != 2 or SILENCE not in self.symbols):
            raise ValueError(f"a paired head needs two states, and {SILENCE} among its symbols")

    @property
    def neighbours(self) -> int:
        """The columns of each state."""
        return len(self.symbols) if self.paired else 1

    @property
    def size(self) -> int:
        return len(self.symbols) * self.states * self.neighbours or len(self.symbols) + 1

    def columns_of(self, symbol: str) -> range:
        """State by state, and within a state neighbour by neighbour."""
        width = (self.states or 1) * self.neighbours
        first = self.symbols.index(symbol) * width
        return range(first, first + (self.neighbours if symbol == SILENCE else width))


def numbered(count: int) -> tuple[str, ...]:
    """Symbols that have no names."""
    return tuple(map(str, range(count)))


def head_columns(heads: Sequence[Head]) -> dict[HeadName, slice]:
    edges = accumulate((head.size for head in heads), initial=0)
    return {head.name: slice(*span) for head, span in zip(heads, pairwise(edges), strict=True)}
