"""A stage that needs the entire utterance."""

from collections.abc import Sequence
from dataclasses import dataclass

from emg2speech.errors import RecordingError
from emg2speech.runners.base import Cursor, padded, size_for
from emg2speech_engines.graph import INPUT, OUTPUT, Array, Graph


@dataclass(frozen=True)
class WholeRunner:
    graph: Graph
    max_frames: int
    frame_rate_hz: float | None

    def advance(self, cursors: Sequence[Cursor], final: bool) -> list[Array | None]:
        longest = max(cursor.count for cursor in cursors)
        if longest > self.max_frames:
            raise self._too_long(longest)
        return [self._run(cursor.held) if final and cursor.count else None for cursor in cursors]

    def refuse_far_too_long(self, seconds: float) -> None:
        """Before preprocessing spends time and memory. Only the frames themselves tell a close case."""
        frames = seconds * (self.frame_rate_hz or 0)
        if frames > 2 * self.max_frames:
            raise self._too_long(frames)

    def _run(self, frames: Array) -> Array:
        """Only a causal stage's graph has fixed sizes."""
        if not self.graph.sizes:
            return self.graph.run({INPUT: frames})[OUTPUT]
        count = frames.shape[1]
        size = size_for(self.graph, count, otherwise=self.max_frames)
        return self.graph.run({INPUT: padded(frames, size)[INPUT]})[OUTPUT][:, :count]

    def _too_long(self, frames: float) -> RecordingError:
        return RecordingError(
            f"This model takes at most {self._duration(self.max_frames)} at a time, "
            f"but the recording has {self._duration(frames)}. Cut it into utterances."
        )

    def _duration(self, frames: float) -> str:
        return f"{frames / self.frame_rate_hz:.1f} s" if self.frame_rate_hz else f"{frames} units"
