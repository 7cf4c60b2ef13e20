"""One runner for each kind of stage. It serves whole files, long recordings and live streams alike.

A runner holds no state. `start` returns a function that does: call it with each next piece of the input, as
(frames, ...), and with `final` set on the last. Each call yields the output that has become ready.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from emg2speech import mel
from emg2speech.arrays import Float32
from emg2speech.errors import RecordingError
from emg2speech.manifest import Stateful, Whole, Windowed
from emg2speech.parallel import map_in_order
from emg2speech_engines.graph import INPUT, KEEP, MASK, NEXT, OUTPUT, STATE, Arrays, Graph

Push = Callable[[Float32, bool], Iterator[Float32]]


class Runner(Protocol):
    def start(self) -> Push: ...


def run_all(runner: Runner, frames: Float32) -> Float32:
    """A whole recording is a stream of one piece."""
    return np.concatenate(list(runner.start()(frames, True)))


@dataclass(frozen=True)
class StatefulRunner:
    stage: Stateful
    graph: Graph
    single_pass: Graph | None = None
    single_pass_frames: int = 0

    def start(self) -> Push:
        state: Arrays = {}
        held: Float32 | None = None
        position = 0  # Frames given to the graph so far.

        def push(frames: Float32, final: bool) -> Iterator[Float32]:
            nonlocal state, held, position
            held = _joined(held, frames)
            if self.single_pass and final and not position and 0 < len(held) <= self.single_pass_frames:
                yield self.single_pass.run(_padded(held, len(held)))[OUTPUT][0]
                return
            state = state or {STATE + k: np.zeros((1, *shape), np.float32) for k, shape in self.stage.state.items()}
            # Masked frames after the end push the delayed ones out.
            wanted = len(held) + self.stage.delay_frames * final
            while size := self._next_size(wanted, final):
                outputs = self.graph.run({**_padded(held[:size], size), **state})
                state = {STATE + name: outputs[NEXT + name] for name in self.stage.state}
                ready = outputs[OUTPUT][0, max(0, self.stage.delay_frames - position) : wanted]
                held, position, wanted = held[size:], position + size, max(0, wanted - size)
                yield ready

        return push

    def _next_size(self, wanted: int, final: bool) -> int:
        """Padding in mid-stream would pollute the state, so only the last call may be longer than its input."""
        sizes = self.graph.sizes
        if not sizes or not wanted:
            return min(wanted, self.stage.block_frames)
        if final:
            return next((size for size in sizes if size >= wanted), sizes[-1])
        return max((size for size in sizes if size <= wanted), default=0)


@dataclass(frozen=True)
class WindowedRunner:
    stage: Windowed
    graph: Graph
    # Whether the graph takes KEEP in place of MASK.
    trims: bool = False
    # For a graph that uses one core: where its blocks run side by side.
    pool: Executor | None = None
    workers: int = 1

    def start(self) -> Push:
        held: Float32 | None = None
        done = 0  # How many of the held frames are only context.

        def push(frames: Float32, final: bool) -> Iterator[Float32]:
            nonlocal held, done
            window, start = _joined(held, frames), done
            stop = max(start, len(window) - self.stage.right_frames * (not final))
            done = min(stop, self.stage.left_frames)
            held = window[stop - done :]
            return map_in_order(lambda span: self._run(window, *span), self._spans(start, stop), self.pool, self.workers)

        return push

    def _spans(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Even blocks, as many for each core, unless they would be mostly context."""
        count, context = stop - start, self.stage.left_frames + self.stage.right_frames
        largest = self.graph.sizes[-1] - context if self.graph.sizes else self.stage.block_frames
        blocks = -(-count // largest)
        blocks = max(blocks, min(blocks + -blocks % self.workers, 2 * count // max(context, 2)))
        return pairwise(start + count * index // max(blocks, 1) for index in range(blocks + 1))

    def _run(self, frames: Float32, start: int, stop: int) -> Float32:
        first = max(0, start - self.stage.left_frames)
        block = frames[first : stop + self.stage.right_frames]
        if self.trims:
            keep = np.array([start - first, stop - first], np.int64)
            return self.graph.run({INPUT: block[None], KEEP: keep})[OUTPUT][0]  # type: ignore[no-any-return]
        size = next((size for size in self.graph.sizes if size >= len(block)), len(block))
        return self.graph.run(_padded(block, size))[OUTPUT][0, start - first : stop - first]


@dataclass(frozen=True)
class WholeRunner:
    stage: Whole
    graph: Graph

    def start(self) -> Push:
        pieces: list[Float32] = []
        count = 0

        def push(frames: Float32, final: bool) -> Iterator[Float32]:
            nonlocal count
            if count + len(frames) > self.stage.max_frames:
                raise RecordingError(
                    f"This model speaks at most {self.stage.max_frames / mel.FRAME_RATE_HZ:.1f} s at a time, but the "
                    f"recording has {(count + len(frames)) / mel.FRAME_RATE_HZ:.1f} s. Cut it into utterances."
                )
            pieces.append(frames)
            count += len(frames)
            if final and count:
                yield self.graph.run({INPUT: np.concatenate(pieces)[None]})[OUTPUT][0]

        return push


def _joined(held: Float32 | None, frames: Float32) -> Float32:
    return frames if held is None else np.concatenate([held, frames])


def _padded(frames: Float32, size: int) -> Arrays:
    values = np.zeros((1, size, *frames.shape[1:]), np.float32)
    values[0, : len(frames)] = frames
    return {INPUT: values, MASK: (np.arange(size) < len(frames)).astype(np.float32)[None]}
