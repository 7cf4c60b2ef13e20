"""A stage that needs the entire utterance."""

from collections.abc import Sequence
from dataclasses import dataclass

from emg2speech.errors import RecordingError
from emg2speech.runners.base import Cursor
from emg2speech_engines.graph import INPUT, OUTPUT, Array, Graph


@dataclass(frozen=True)
class WholeRunner:
    graph: Graph
    max_frames: int
    frame_rate_hz: float | None

    def advance(self, cursors: Sequence[Cursor], final: bool) -> list[Array | None]:
        longest = max(cursor.count for cursor in cursors)
        if longest > self.max_frames:
            raise RecordingError(
                f"This model takes at most {self._duration(self.max_frames)} at a time, "
                f"but the recording has {self._duration(longest)}. Cut it into utterances."
            )
        return [self.graph.run({INPUT: cursor.held})[OUTPUT] if final and cursor.count else None for cursor in cursors]

    def _duration(self, frames: int) -> str:
        return f"{frames / self.frame_rate_hz:.1f} s" if self.frame_rate_hz else f"{frames} units"
