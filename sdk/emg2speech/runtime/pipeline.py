"""A loaded model, and a recording's one way through it: `preprocess`, and then `run`."""

import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from emg2speech.arrays import Float32
from emg2speech.audio import Audio
from emg2speech.bundles import Bundle, Output, Stage, latency_seconds, stream_obstacle
from emg2speech.errors import BundleError, EngineError
from emg2speech.parallel import Cores, new_threads
from emg2speech.preprocessing import Feed, InputSpec, Preprocessed, Preprocessing
from emg2speech.recordings import Recording
from emg2speech.runners import Cursor, Runner, WholeRunner, run_all
from emg2speech.runtime.calls import Calls
from emg2speech.runtime.outputs import Outputs
from emg2speech.runtime.words.transcript import Transcript, why_silent
from emg2speech.runtime.words.writing import Words
from emg2speech_engines.graph import Array

_WARM_UP_FRAMES = 32
_LIVE_FRAMES = range(1, 11)  # The kernels plan each size of chunk once, which would be heard as a gap.
_In = TypeVar("_In")
_Out = TypeVar("_Out")


@dataclass(frozen=True)
class EngineChoice:
    """Which engine runs a model, and why."""

    name: str
    reason: str


@dataclass(frozen=True)
class LoadedStage:
    stage: Stage
    runner: Runner
    live_runner: Runner


@dataclass(kw_only=True, eq=False)
class Pipeline:
    name: str
    input: InputSpec
    preprocessing: Preprocessing
    stages: list[LoadedStage]  # Empty once it is closed.
    engine: EngineChoice
    cores: Cores
    on_gpu: bool
    warm_engine: Callable[[], None] = lambda: None
    release: Callable[[], object] = lambda: None
    bundle: Bundle | None = None
    words: Words | None = None  # If it gives text.

    def __post_init__(self) -> None:
        # A GPU's memory is also freed when this and its streams are dropped, or at exit while CUDA is still there.
        self.release = weakref.finalize(self, self.release)
        self._calls = Calls(self.name, when_closed=partial(_free, self.stages, self.release))

    @property
    def says_words(self) -> bool:
        """Whether its audio is a voice that reads out the transcript."""
        return bool(self.words and self.words.speaker)

    @property
    def latency_seconds(self) -> float | None:
        if self.says_words:
            return None
        return latency_seconds(self.input, self.preprocessing, [loaded.stage for loaded in self.stages])

    @property
    def stream_obstacle(self) -> str | None:
        if self.says_words:
            return "it says whole sentences"
        return stream_obstacle(self.preprocessing, [loaded.stage for loaded in self.stages])

    def gives(self, output: Output) -> bool:
        with self._calls.one():
            is_said = output == "audio" and self.says_words
            return is_said or any(loaded.stage.output == output for loaded in self.stages)

    def require(self, output: Output) -> None:
        if self.gives(output):
            return
        if not self.gives("audio") and not self.gives("units"):
            raise BundleError(f"{self.name} gives text, not speech. Use emg2speech transcribe, or Recognizer.")
        remedy = "It speaks without that" if self.gives("audio") else "Export it with --unit-decoder"
        raise BundleError(f"{self.name} gives no {output}. {remedy}.")

    def require_words(self) -> Words:
        words = self.words
        if words is None:
            remedy = "Export it with --vocabulary or --lexicon" if self.gives("scores") else "Use it with synth"
            raise BundleError(f"{self.name} gives no text. {remedy}.")
        return words

    def feed(self, recording: Recording) -> Feed:
        return Feed(recording, self.input, self.preprocessing, self.name)

    def preprocess(self, recording: Recording) -> Preprocessed:
        with self._calls.one():
            feed = self.feed(recording)
            first = self.stages[0].runner
            if isinstance(first, WholeRunner):
                first.refuse_far_too_long(feed.seconds())
            if self.words:
                self.words.refuse_too_long(feed.seconds(), recording.name)
            preprocessed = feed.preprocessed(self.cores)
            if self.words:  # Its gaps count too, and only mending shows them.
                seconds = len(preprocessed.frames) / self.preprocessing.frame_rate_hz(self.input)
                self.words.refuse_too_long(seconds, recording.name)
            return preprocessed

    def run(self, preprocessed: Preprocessed, *wanted: Output) -> Outputs:
        """Each stage once, as far as the last that gives something wanted. Only what is wanted leaves a GPU."""
        for output in wanted:
            self.require(output)
        if self.says_words and "audio" in wanted:
            others = [output for output in wanted if output != "audio"]
            return self._spoken(self.run(preprocessed, "scores", *others))
        arrays = dict.fromkeys(wanted, np.empty(0, np.float32))
        seconds = {}
        frames = preprocessed.frames[None]
        with self._calls.one():
            count = max(number for number, loaded in enumerate(self.stages, 1) if loaded.stage.output in wanted)
            for loaded in self.stages[:count]:
                stage = loaded.stage
                started = time.perf_counter()
                frames = run_all(loaded.runner, frames)
                if frames is None:  # A unit model may say nothing.
                    break
                if stage.output in wanted:
                    arrays[stage.output] = self._finite(np.asarray(frames), stage)[0]
                else:
                    self._finite(frames, stage)
                seconds[stage.name] = time.perf_counter() - started
        if "audio" in arrays:
            preprocessed.mute_gaps(arrays["audio"])
        return Outputs(arrays, seconds, preprocessed.warnings)

    def transcript(self, preprocessed: Preprocessed) -> Transcript:
        return self.require_words().write(self.run(preprocessed, "scores").arrays["scores"])

    def say(self, text: str) -> Audio:
        speaker = self.words and self.words.speaker
        with self._calls.one():
            if not speaker:
                raise BundleError(f"{self.name} has no voice for text. Use a model from the words recipe.")
            return speaker.say(text)

    def map_recordings(self, function: Callable[[_In], _Out], recordings: Iterable[_In]) -> Iterator[_Out]:
        """Lazily and in order, with enough recordings under way to keep every core busy."""
        # While one recording waits for a GPU, its core can preprocess another.
        count = self.cores.count + 1 if self.on_gpu else self.cores.count
        # Not the pool that runs blocks: a recording that waited there for its own blocks could wait for ever.
        with new_threads(count) as threads:
            yield from threads.map_in_order(function, recordings)

    def advance(self, streams: Sequence[Sequence[Cursor]], frames: Sequence[Float32], final: bool) -> list[Float32]:
        """Each stream's next frames in, and the samples that are ready out. A stream has a cursor for each stage."""
        pieces: list[Array | None] = [piece[None] if len(piece) else None for piece in frames]
        with self._calls.one():
            for loaded, cursors in zip(self.stages, zip(*streams, strict=True), strict=True):
                for cursor, piece in zip(cursors, pieces, strict=True):
                    cursor.add(piece)
                pieces = [self._finite(piece, loaded.stage) for piece in loaded.live_runner.advance(cursors, final)]
            arrays = [np.asarray([] if piece is None else piece, np.float32) for piece in pieces]
            return [self._finite(array, self.stages[-1].stage).ravel() for array in arrays]

    def warm_up(self) -> None:
        frames = np.zeros((1, _WARM_UP_FRAMES, *self.preprocessing.frame_shape(self.input)), np.float32)
        with self._calls.one():
            self.warm_engine()
            if self.words:
                self.words.warm_up()
            for loaded in self.stages:
                if self.latency_seconds:
                    for count in [_WARM_UP_FRAMES] if self.on_gpu else _LIVE_FRAMES:
                        loaded.live_runner.advance([Cursor(frames[:, :count])], False)
                frames = run_all(loaded.runner, frames)
                if frames is None:  # Rest decodes to no units, and the stages after that would stay cold.
                    frames = np.zeros((1, 8, 1), np.float32)

    def close(self) -> None:
        self._calls.close()
        self.words = None  # The graph and the voice are large.

    def _spoken(self, outputs: Outputs) -> Outputs:
        """A fluent wrong sentence is worse than none."""
        started = time.perf_counter()
        transcript = self.require_words().write(outputs.arrays["scores"])
        written = time.perf_counter()
        audio = self.say(transcript.text if transcript.is_confident else "")
        return Outputs(
            {**outputs.arrays, "audio": audio.samples},
            {**outputs.seconds, "search": written - started, "voice": time.perf_counter() - written},
            (*outputs.warnings, *why_silent(transcript)),
            transcript,
        )

    def _finite(self, result: Array, stage: Stage) -> Array:
        """Frames that are still on a GPU are checked in what becomes of them."""
        if isinstance(result, np.ndarray) and not np.isfinite(result).all():
            remedy = "Check that the recording comes from the rig that the model was trained on"
            if stage.engines and self.on_gpu:
                remedy += ", and export again with --precision fp32"
            raise EngineError(f"The {stage.name} of {self.name} gave NaN or infinity. {remedy}.")
        return result


def _free(stages: list[LoadedStage], release: Callable[[], object]) -> None:
    stages.clear()
    release()
