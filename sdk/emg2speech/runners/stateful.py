"""A stage that takes frames and state, and gives frames and state after a fixed delay."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emg2speech.runners.base import Cursor, joined, masked_pass, padded, size_for
from emg2speech_engines.graph import NEXT_STATE, OUTPUT, STATE, Array, Graph


@dataclass(frozen=True)
class StatefulRunner:
    graph: Graph
    delay_frames: int
    state_size: int
    block_frames: int
    batches: bool = True
    # For a short recording that comes all at once.
    single_pass: Graph | None = None
    single_pass_frames: int = 0

    def advance(self, cursors: Sequence[Cursor], final: bool) -> list[Array | None]:
        if self.single_pass and final and all(map(self._is_short_recording, cursors)):
            return [masked_pass(self.single_pass, cursor.held, 0, cursor.count) for cursor in cursors]
        # Masked frames after the end push the delayed ones out.
        flush = self.delay_frames if final else 0
        wanted = [0 if cursor.held is None else cursor.count + flush for cursor in cursors]
        outputs: list[list[Array]] = [[] for _ in cursors]
        while ready := [index for index, count in enumerate(wanted) if self._next_size(count, final)]:
            batch = ready if self.batches and self.graph.batches else ready[:1]
            size = self._next_size(min(wanted[index] for index in batch), final)
            results = self._run([cursors[index] for index in batch], size)
            for index, output in zip(batch, results, strict=True):
                early = self.delay_frames - (cursors[index].position - size)
                outputs[index].append(output[:, max(0, early) : wanted[index]])
                wanted[index] = max(0, wanted[index] - size)
        return [joined(pieces) for pieces in outputs]

    def _is_short_recording(self, cursor: Cursor) -> bool:
        return not cursor.position and 0 < cursor.count <= self.single_pass_frames

    def _next_size(self, wanted: int, final: bool) -> int:
        """Padding in mid-stream would pollute the state, so only the last call may be longer than its input."""
        sizes = self.graph.sizes
        if not sizes or not wanted:
            return min(wanted, self.block_frames)
        if final:
            return size_for(self.graph, wanted, otherwise=sizes[-1])
        return max((size for size in sizes if size <= wanted), default=0)

    def _run(self, cursors: Sequence[Cursor], size: int) -> list[Array]:
        rows = [{**padded(cursor.held, size), STATE: self._state_of(cursor)} for cursor in cursors]
        if len(rows) == 1:
            results = [self.graph.run(rows[0])]
        else:
            stacked = self.graph.run({name: np.concatenate([row[name] for row in rows]) for name in rows[0]})
            results = [{name: value[i : i + 1] for name, value in stacked.items()} for i in range(len(rows))]
        for cursor, result in zip(cursors, results, strict=True):
            cursor.drop(size)
            cursor.position += size
            cursor.state = result[NEXT_STATE]
        return [result[OUTPUT] for result in results]

    def _state_of(self, cursor: Cursor) -> Array:
        return np.zeros((1, self.state_size), np.float32) if cursor.state is None else cursor.state
