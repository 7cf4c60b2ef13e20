"""Run a tiled graph at a few shapes only, for an engine that pays dearly for each new one."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from emg2speech.runners import Cursor, Runner, WindowedRunner
from emg2speech_engines.graph import INPUT, KEEP, OUTPUT, Array


@dataclass(frozen=True, kw_only=True)
class FixedBlocksRunner(WindowedRunner):
    """The graph's `sizes` count kept frames. It has no mask, so a block that would overhang an end slides inward."""

    short: Runner  # For input that fills no block.

    @property
    def warm_up_frames(self) -> list[int]:
        """Lengths that bring each size to each core."""
        return [size * self.workers for size in self.graph.sizes]

    def _advance(self, cursor: Cursor, final: bool) -> Array | None:
        return super()._advance(cursor, final) if self._sizes(cursor.count) else self.short.advance([cursor], final)[0]

    def _sizes(self, held: int) -> list[int]:
        return [size for size in self.graph.sizes if self.left_frames + size + self.right_frames <= held]

    def _spans(self, start: int, stop: int, held: int) -> Iterator[tuple[int, int]]:
        """Rounds of full blocks, and then an even share of the rest for each core."""
        sizes = self._sizes(held)
        rest = start + (stop - start - 1) // (sizes[-1] * self.workers) * sizes[-1] * self.workers
        shares = min(self.workers, -(-(stop - rest) // sizes[0]))
        return pairwise(
            [*range(start, rest, sizes[-1]), *(rest + (stop - rest) * i // shares for i in range(shares + 1))]
        )

    def _run(self, frames: Array, start: int, stop: int) -> Array:
        held, size = frames.shape[1], next(size for size in self.graph.sizes if size >= stop - start)
        length, kept = self.left_frames + size + self.right_frames, min(start, held - size)
        first = min(max(0, kept - self.left_frames), held - length)
        inputs = {INPUT: frames[:, first : first + length], KEEP: np.array([kept, kept + size], np.int64) - first}
        return self.graph.run(inputs)[OUTPUT][:, start - kept : stop - kept]
