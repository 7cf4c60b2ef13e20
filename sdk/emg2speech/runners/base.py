"""What every runner shares. A runner holds no state; a `Cursor` does.

Frames are (1, time, ...) arrays, on the host or on a GPU.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np

from emg2speech_engines.graph import INPUT, MASK, OUTPUT, Array, Arrays, Graph


@dataclass
class Cursor:
    """One recording's place in one stage."""

    held: Array | None = None
    position: int = 0
    state: Array | None = None

    @property
    def count(self) -> int:
        return 0 if self.held is None else int(self.held.shape[1])

    def add(self, frames: Array | None) -> None:
        self.held = joined([self.held, frames])

    def drop(self, count: int) -> None:
        if self.held is not None:
            self.held = self.held[:, count:]


class Runner(Protocol):
    def advance(self, cursors: Sequence[Cursor], final: bool) -> list[Array | None]:
        """For each cursor, the output that its frames now allow. With `final`, all that is left."""


class LateRunner:
    """It is made on first use, so a program that never streams does not wait for a stream's runner."""

    def __init__(self, make: Callable[[], Runner]) -> None:
        self._made = cache(make)

    def advance(self, cursors: Sequence[Cursor], final: bool) -> list[Array | None]:
        return self._made().advance(cursors, final)


def run_all(runner: Runner, frames: Array) -> Array:
    """A whole recording is a stream of one piece."""
    return runner.advance([Cursor(frames)], True)[0]


def joined(pieces: Iterable[Array | None]) -> Array | None:
    given = [piece for piece in pieces if piece is not None]
    return np.concatenate(given, axis=1) if len(given) > 1 else next(iter(given), None)


def masked_pass(graph: Graph, frames: Array, start: int, stop: int) -> Array:
    """One call at the smallest size that holds `frames`. Returns its output from `start` to `stop`."""
    count = frames.shape[1]
    size = size_for(graph, count, otherwise=count)
    return graph.run(padded(frames, size))[OUTPUT][:, start:stop]


def size_for(graph: Graph, count: int, *, otherwise: int) -> int:
    """The smallest of its fixed sizes that holds so many frames."""
    return next((size for size in graph.sizes if size >= count), otherwise)


def padded(frames: Array, size: int) -> Arrays:
    """The first `size` frames, with masked zeros where there are fewer."""
    count = min(size, frames.shape[1])
    padding = np.zeros((1, size - count, *frames.shape[2:]), np.float32) if count < size else None
    mask = (np.arange(size) < count).astype(np.float32)
    return {INPUT: joined([frames[:, :count], padding]), MASK: mask[None]}
