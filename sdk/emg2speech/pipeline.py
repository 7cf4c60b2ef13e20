"""A loaded model: its input, its preprocessing, and a runner for each stage."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from emg2speech import mel
from emg2speech.arrays import Float32
from emg2speech.errors import EngineError
from emg2speech.preprocessing import InputSpec, Preprocessing
from emg2speech.runners import Cursor, Runner, run_all
from emg2speech_engines.graph import Array, GraphError


@dataclass(frozen=True)
class EngineChoice:
    """Which engine runs a `Synthesizer`, and why."""

    name: str
    reason: str


@dataclass(frozen=True)
class Step:
    name: str
    runner: Runner
    live_runner: Runner


@dataclass(frozen=True)
class Pipeline:
    name: str
    input: InputSpec
    preprocessing: Preprocessing
    steps: Sequence[Step]
    engine: EngineChoice
    close: Callable[[], None]

    def run(self, frames: Float32, stop: int | None = None) -> Float32:
        """A whole recording, as (frames, ...), through the steps before `stop`."""
        self._check_open()
        result = frames[None]
        with _engine_errors():
            for step in self.steps[:stop]:
                result = self._finite(run_all(step.runner, result), step)
            result = self._finite(np.asarray(result), step)
        return result[0]  # type: ignore[no-any-return]

    def advance(self, streams: Sequence[Sequence[Cursor]], frames: Sequence[Float32], final: bool) -> list[Float32]:
        """Each stream's next frames in, and the samples that are ready out. A stream has a cursor for each step."""
        self._check_open()
        pieces: list[Array | None] = [piece[None] if len(piece) else None for piece in frames]
        with _engine_errors():
            for step, cursors in zip(self.steps, zip(*streams, strict=True), strict=True):
                for cursor, piece in zip(cursors, pieces, strict=True):
                    cursor.add(piece)
                pieces = step.live_runner.advance(cursors, final)
            arrays = [np.asarray([] if piece is None else piece, np.float32) for piece in pieces]
        return [self._finite(array, step).ravel() for array in arrays]

    def _check_open(self) -> None:
        if not self.steps:
            raise EngineError("This Synthesizer is closed. Make a new one.")

    def _finite(self, result: Array, step: Step) -> Array:
        """Frames that are still on a GPU are checked in what becomes of them."""
        if isinstance(result, np.ndarray) and not np.isfinite(result.sum(dtype=np.float64)):
            on_gpu = "" if self.engine.name == "cpu" else ", and export again with --precision fp32"
            raise EngineError(
                f"The {step.name} of {self.name} gave NaN or infinity. "
                f"Check that the recording comes from the rig that the model was trained on{on_gpu}."
            )
        return result


def stream_obstacle(steps: Preprocessing, delays: Sequence[int | None]) -> str | None:
    """Why a model with these stage delays cannot stream exactly, if it cannot."""
    if not steps.causal:
        return "it was trained with zero-phase filters, which need the whole recording"
    return "one of its stages needs the whole utterance" if None in delays else None


def latency_seconds(spec: InputSpec, steps: Preprocessing, delays: Sequence[int | None]) -> float | None:
    """The longest that a sample of speech waits for EMG recorded after it."""
    if stream_obstacle(steps, delays):
        return None
    # A frame's first sample waits for its last, and interpolating that one needs the next input sample.
    frames = sum(filter(None, delays)) + 1 - 1 / mel.SAMPLES_PER_FRAME
    return frames / mel.FRAME_RATE_HZ + 1 / spec.sample_rate_hz


@contextmanager
def _engine_errors() -> Iterator[None]:
    try:
        yield
    except GraphError as error:
        raise EngineError(str(error)) from error
