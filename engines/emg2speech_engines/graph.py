"""What every engine offers: a graph that maps named arrays to named arrays."""

import os
from collections.abc import Mapping
from typing import Any, Protocol

from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]

# (batch, time, ...) values, their (batch, time) validity, and the (batch, time, ...) result.
INPUT, MASK, OUTPUT = "input", "mask", "output"
# A graph with state reads STATE + name and returns NEXT + name.
STATE, NEXT = "state.", "next."
# A tiled graph takes no mask. It takes the first and the last-plus-one frame that it should compute.
KEEP = "keep"
# The names of the two free dimensions.
BATCH, TIME = "batch", "time"


class GraphError(RuntimeError):
    """An engine cannot build, load or run a graph."""


class Graph(Protocol):
    @property
    def sizes(self) -> tuple[int, ...]:
        """The only lengths of time that it accepts, ascending. Empty if it accepts any."""

    def run(self, inputs: Arrays) -> Arrays:
        """Safe to call from several threads."""


class FixedShapes:
    """One graph made of several, each of which accepts a single length."""

    def __init__(self, by_size: Mapping[int, Graph]) -> None:
        self._by_size = by_size
        self.sizes = tuple(sorted(by_size))

    def run(self, inputs: Arrays) -> Arrays:
        return self._by_size[inputs[INPUT].shape[1]].run(inputs)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
