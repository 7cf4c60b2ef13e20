"""One runner for each kind of stage. It serves whole files, long recordings and live streams alike.

A runner holds no state; a `Cursor` does. Frames are (1, time, ...) arrays, on the host or on a GPU.
"""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from emg2speech.errors import RecordingError
from emg2speech.parallel import map_in_order
from emg2speech_engines.graph import INPUT, KEEP, MASK, NEXT_STATE, OUTPUT, STATE, Array, Arrays, Graph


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
        self.held = _joined([self.held, frames])

    def drop(self, count: int) -> None:
        if self.held is not None:
            self.held = self.held[:, count:]


class Runner(Protocol):
    @property
    def delay_frames(self) -> int | None:
        """The most by which output trails input, or None if it waits for the end."""

    def advance(self, cursors: Sequence[Cursor], final: bool) -> list[Array | None]:
        """For each cursor, the output that its frames now allow. With `final`, all that is left."""


def run_all(runner: Runner, frames: Array) -> Array:
    """A whole recording is a stream of one piece."""
    return runner.advance([Cursor(frames)], True)[0]


@dataclass(frozen=True)
class StatefulRunner:
    graph: Graph
    delay_frames: int
    state_size: int
    block_frames: int
    single_pass: Graph | None = None
    single_pass_frames: int = 0

    def advance(self, cursors: Sequence[Cursor], final: bool) -> list[Array | None]:
        if (
            self.single_pass
            and final
            and all(not c.position and 0 < c.count <= self.single_pass_frames for c in cursors)
        ):
            return [_masked_pass(self.single_pass, c.held, 0, c.count) for c in cursors]
        # Masked frames after the end push the delayed ones out.
        wanted = [0 if c.held is None else c.count + self.delay_frames * final for c in cursors]
        outputs: list[list[Array]] = [[] for _ in cursors]
        while ready := [index for index, count in enumerate(wanted) if self._next_size(count, final)]:
            batch = ready if self.graph.batches else ready[:1]
            size = self._next_size(min(wanted[index] for index in batch), final)
            for index, output in zip(batch, self._step([cursors[index] for index in batch], size), strict=True):
                early = self.delay_frames - (cursors[index].position - size)
                outputs[index].append(output[:, max(0, early) : wanted[index]])
                wanted[index] = max(0, wanted[index] - size)
        return [_joined(pieces) for pieces in outputs]

    def _next_size(self, wanted: int, final: bool) -> int:
        """Padding in mid-stream would pollute the state, so only the last call may be longer than its input."""
        sizes = self.graph.sizes
        if not sizes or not wanted:
            return min(wanted, self.block_frames)
        if final:
            return next((size for size in sizes if size >= wanted), sizes[-1])
        return max((size for size in sizes if size <= wanted), default=0)

    def _step(self, cursors: Sequence[Cursor], size: int) -> list[Array]:
        rows = [
            {**_padded(c.held, size), STATE: np.zeros((1, self.state_size), np.float32) if c.state is None else c.state}
            for c in cursors
        ]
        if len(rows) == 1:
            results = [self.graph.run(rows[0])]
        else:
            stacked = self.graph.run({name: np.concatenate([row[name] for row in rows]) for name in rows[0]})
            results = [{name: value[i : i + 1] for name, value in stacked.items()} for i in range(len(rows))]
        for cursor, result in zip(cursors, results, strict=True):
            cursor.drop(size)
            cursor.position, cursor.state = cursor.position + size, result[NEXT_STATE]
        return [result[OUTPUT] for result in results]


@dataclass(frozen=True)
class WindowedRunner:
    """A cursor's `position` is how many of its held frames are only context."""

    graph: Graph
    left_frames: int
    right_frames: int
    block_frames: int
    # Whether the graph takes KEEP in place of MASK.
    trims: bool = False
    # For a graph that uses one core: where its blocks run side by side.
    pool: Executor | None = None
    workers: int = 1

    @property
    def delay_frames(self) -> int:
        return self.right_frames + self._least_frames - 1

    @property
    def _least_frames(self) -> int:
        """Each block computes its context again, so in mid-stream it waits for enough to be worth that."""
        return max(1, (self.left_frames + self.right_frames) // 8)

    def advance(self, cursors: Sequence[Cursor], final: bool) -> list[Array | None]:
        return [self._advance(cursor, final) for cursor in cursors]

    def _advance(self, cursor: Cursor, final: bool) -> Array | None:
        frames, start, stop = cursor.held, cursor.position, cursor.count - self.right_frames * (not final)
        if stop - start < (1 if final else self._least_frames):
            return None
        spans = self._spans(start, stop, cursor.count)
        result = _collected(
            map_in_order(lambda span: self._run(frames, *span), spans, self.pool, self.workers), stop - start
        )
        cursor.position = min(stop, self.left_frames)
        cursor.drop(stop - cursor.position)
        return result

    def _spans(self, start: int, stop: int, held: int) -> Iterator[tuple[int, int]]:
        """Even blocks, as many for each core, unless they would be mostly context."""
        count, context, largest = stop - start, self.left_frames + self.right_frames, self.block_frames
        if sizes := self.graph.sizes:
            largest = count if held <= sizes[-1] else sizes[-1] - context
        blocks = -(-count // largest)
        blocks = max(blocks, min(blocks + -blocks % self.workers, 2 * count // max(context, 2)))
        return pairwise(start + count * index // blocks for index in range(blocks + 1))

    def _run(self, frames: Array, start: int, stop: int) -> Array:
        first = max(0, start - self.left_frames)
        block = frames[:, first : stop + self.right_frames]
        if self.trims:
            return self.graph.run({INPUT: block, KEEP: np.array([start - first, stop - first], np.int64)})[OUTPUT]
        return _masked_pass(self.graph, block, start - first, stop - first)


@dataclass(frozen=True)
class WholeRunner:
    graph: Graph
    max_frames: int
    frame_rate_hz: float | None
    delay_frames: None = None

    def advance(self, cursors: Sequence[Cursor], final: bool) -> list[Array | None]:
        if (longest := max(cursor.count for cursor in cursors)) > self.max_frames:
            raise RecordingError(
                f"This model takes at most {duration(self.max_frames, self.frame_rate_hz)} at a time, "
                f"but the recording has {duration(longest, self.frame_rate_hz)}. Cut it into utterances."
            )
        return [self.graph.run({INPUT: c.held})[OUTPUT] if final and c.count else None for c in cursors]


def duration(frames: int, rate_hz: float | None) -> str:
    return f"{frames / rate_hz:.1f} s" if rate_hz else f"{frames} units"


def _joined(pieces: Iterable[Array | None]) -> Array | None:
    given = [piece for piece in pieces if piece is not None]
    return np.concatenate(given, axis=1) if len(given) > 1 else next(iter(given), None)


def _collected(pieces: Iterator[Array], count: int) -> Array:
    """Like `_joined`, but it never holds a long result on the host twice."""
    first = next(pieces)
    if not isinstance(first, np.ndarray):
        return _joined([first, *pieces])
    out, done = np.empty((1, count, *first.shape[2:]), np.float32), first.shape[1]
    out[:, :done] = first
    for piece in pieces:
        out[:, done : (done := done + piece.shape[1])] = piece
    return out


def _masked_pass(graph: Graph, frames: Array, start: int, stop: int) -> Array:
    count = frames.shape[1]
    size = next((size for size in graph.sizes if size >= count), count)
    return graph.run(_padded(frames, size))[OUTPUT][:, start:stop]


def _padded(frames: Array, size: int) -> Arrays:
    """The first `size` frames, with masked zeros where there are fewer."""
    count = min(size, frames.shape[1])
    padding = np.zeros((1, size - count, *frames.shape[2:]), np.float32) if count < size else None
    return {INPUT: _joined([frames[:, :count], padding]), MASK: (np.arange(size) < count).astype(np.float32)[None]}
