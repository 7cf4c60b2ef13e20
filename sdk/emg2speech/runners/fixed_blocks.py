"""Run a tiled graph at a few shapes only, for an engine that pays dearly for each new one."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from emg2speech.runners.base import Cursor, Runner
from emg2speech.runners.windowed import WindowedRunner
from emg2speech_engines.arithmetic import ceil_div
from emg2speech_engines.graph import INPUT, KEEP, OUTPUT, Array


@dataclass(frozen=True, kw_only=True)
class FixedBlocksRunner(WindowedRunner):
    """The graph's `sizes` count kept frames. It has no mask, so a block that would overhang an end slides inward."""

    short: Runner  # For input that fills no block.

    def _advance(self, cursor: Cursor, final: bool) -> Array | None:
        if self._sizes(cursor.count):
            return super()._advance(cursor, final)
        return self.short.advance([cursor], final)[0]

    def _sizes(self, held: int) -> list[int]:
        return [size for size in self.graph.sizes if self.left_frames + size + self.right_frames <= held]

    def _spans(self, start: int, stop: int, held: int) -> Iterator[tuple[int, int]]:
        """Rounds of full blocks, and then an even share of the rest for each core."""
        sizes = self._sizes(held)
        round_frames = sizes[-1] * self.cores.count
        rest = start + (stop - start - 1) // round_frames * round_frames
        shares = min(self.cores.count, ceil_div(stop - rest, sizes[0]))
        shared = [rest + (stop - rest) * index // shares for index in range(shares + 1)]
        return pairwise([*range(start, rest, sizes[-1]), *shared])

    def _run(self, frames: Array, start: int, stop: int) -> Array:
        held = frames.shape[1]
        size = next(size for size in self.graph.sizes if size >= stop - start)
        length = self.left_frames + size + self.right_frames
        kept = min(start, held - size)
        first = min(max(0, kept - self.left_frames), held - length)
        inputs = {INPUT: frames[:, first : first + length], KEEP: np.array([kept, kept + size], np.int64) - first}
        return self.graph.run(inputs)[OUTPUT][:, start - kept : stop - kept]
