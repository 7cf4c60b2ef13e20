"""A loaded model: its input, its preprocessing, and a runner for each stage."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emg2speech import ctc
from emg2speech.arrays import Float32
from emg2speech.beam_search import BeamSearch
from emg2speech.errors import BundleError, EngineError
from emg2speech.manifest import Lexicon, Output, Stage
from emg2speech.preprocessing import InputSpec, Preprocessing
from emg2speech.runners import Cursor, Runner, run_all
from emg2speech_engines.graph import Array, GraphError

_WARM_UP_FRAMES = 32


@dataclass(frozen=True)
class EngineChoice:
    """Which engine runs a model, and why."""

    name: str
    reason: str


@dataclass(frozen=True)
class Step:
    stage: Stage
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
    heads: Sequence[ctc.Head] = ()
    lexicon: Lexicon | None = None
    folder: Path = Path()
    pool: Executor | None = None
    warm_engine: Callable[[], None] = lambda: None
    on_gpu: bool = False

    @property
    def latency_seconds(self) -> float | None:
        return latency_seconds(self.input, self.preprocessing, [step.stage for step in self.steps])

    def gives(self, output: Output) -> bool:
        self._check_open()
        return any(step.stage.output == output for step in self.steps)

    def require(self, output: Output) -> None:
        if not self.gives(output):
            remedy = "It speaks without them" if output == "units" else "Export it with --unit-decoder"
            raise BundleError(f"{self.name} gives no {output}. {remedy}.")

    def run(self, frames: Float32, until: Output, *, after: Output | None = None) -> Float32:
        """A whole recording, as (frames, ...), through the step that gives `until`. It may come to nothing."""
        self.require(until)
        outputs, result = [None, *(step.stage.output for step in self.steps)], frames[None]
        with _engine_errors():
            for step in self.steps[outputs.index(after) : outputs.index(until)]:
                if (result := run_all(step.runner, result)) is None:
                    return np.empty(0, np.float32)
                self._finite(result, step)
            result = result if isinstance(result, np.ndarray) else self._finite(np.asarray(result), step)
        return result[0]  # type: ignore[no-any-return]

    def advance(self, streams: Sequence[Sequence[Cursor]], frames: Sequence[Float32], final: bool) -> list[Float32]:
        """Each stream's next frames in, and the samples that are ready out. A stream has a cursor for each step."""
        self._check_open()
        pieces: list[Array | None] = [piece[None] if len(piece) else None for piece in frames]
        with _engine_errors():
            for step, cursors in zip(self.steps, zip(*streams, strict=True), strict=True):
                for cursor, piece in zip(cursors, pieces, strict=True):
                    cursor.add(piece)
                pieces = [self._finite(piece, step) for piece in step.live_runner.advance(cursors, final)]
            arrays = [np.asarray([] if piece is None else piece, np.float32) for piece in pieces]
        return [self._finite(array, step).ravel() for array in arrays]

    def warm_up(self) -> None:
        self._check_open()
        frames = np.zeros((1, _WARM_UP_FRAMES, *self.preprocessing.frame_shape(self.input)), np.float32)
        with _engine_errors():
            self.warm_engine()
            for step in self.steps:
                if self.latency_seconds:
                    step.live_runner.advance([Cursor(frames)], False)
                for count in getattr(step.runner, "warm_up_frames", ()):
                    run_all(step.runner, np.resize(frames, (1, count, *frames.shape[2:])))
                # Rest decodes to no units, and the stages after that would stay cold.
                frames = np.zeros((1, 8, 1), np.float32) if (out := run_all(step.runner, frames)) is None else out

    def writer(self) -> Callable[[Float32], str] | None:
        """What turns the scores into text, if anything can."""
        where, symbols = ctc.columns(self.heads), {head.name: head.symbols for head in self.heads}
        if self.lexicon:
            search = BeamSearch(self.lexicon, symbols["phones"], self.folder)
            return lambda scores: search(scores[:, where["phones"]])
        if pieces := symbols.get("text"):
            return lambda scores: " ".join("".join(pieces[i] for i in ctc.greedy(scores[:, where["text"]])).split())
        return None

    def _check_open(self) -> None:
        if not self.steps:
            raise EngineError(f"{self.name} has been closed. Load it again.")

    def _finite(self, result: Array, step: Step) -> Array:
        """Frames that are still on a GPU are checked in what becomes of them."""
        if isinstance(result, np.ndarray) and not np.isfinite(result).all():
            on_gpu = ", and export again with --precision fp32" * (self.engine.name == "tensorrt")
            raise EngineError(
                f"The {step.stage.name} of {self.name} gave NaN or infinity. "
                f"Check that the recording comes from the rig that the model was trained on{on_gpu}."
            )
        return result


def stream_obstacle(steps: Preprocessing, stages: Sequence[Stage]) -> str | None:
    """Why a model cannot stream exactly, if it cannot."""
    if not steps.causal:
        return "it was trained with zero-phase filters or a normalisation that need the whole recording"
    return "one of its stages needs the whole utterance" if any(s.live.delay is None for s in stages) else None


def latency_seconds(spec: InputSpec, steps: Preprocessing, stages: Sequence[Stage]) -> float | None:
    """The longest that a sample of speech waits for EMG recorded after it. A unit counts as one frame of EMG."""
    if stream_obstacle(steps, stages):
        return None
    waits = ((stage.live.delay or 0) / (stage.frame_rate_hz or steps.frame_rate_hz(spec)) for stage in stages)
    return (steps.framing.delay_seconds(spec.sample_rate_hz) or 0) + sum(waits)


@contextmanager
def _engine_errors() -> Iterator[None]:
    try:
        yield
    except GraphError as error:
        raise EngineError(str(error)) from error
