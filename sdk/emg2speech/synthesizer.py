"""From a recording to speech."""

import logging
import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from emg2speech import mel
from emg2speech.arrays import Float32
from emg2speech.audio import Audio
from emg2speech.backends.choice import load_pipeline
from emg2speech.conditioning import model_input, warnings_for
from emg2speech.errors import BundleError, EngineError
from emg2speech.options import Emg, as_recording
from emg2speech.parallel import map_in_order
from emg2speech.pipeline import EngineChoice, Pipeline, latency_seconds, stream_obstacle
from emg2speech.preprocessing import InputSpec
from emg2speech.recording import InputOptions, Recording
from emg2speech.runners import Cursor
from emg2speech.stream import Stream, push_together
from emg2speech_engines.graph import usable_cores

_WARM_UP_FRAMES = 32
_logger = logging.getLogger("emg2speech.recordings")


class Synthesizer:
    """A loaded model. It keeps nothing between calls and is safe to share between threads.

    `model` is a bundle's folder, "hf://owner/name", or "demo": built in, and only for simulated EMG.
    `engine` is "auto", "cpu", "cuda" or "tensorrt". `threads` defaults to the cores that this process may use.
    `cache_dir` keeps hub models, rebuilt GPU engines and the verdicts of their checks.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Pipeline,
        *,
        engine: str = "auto",
        threads: int | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise EngineError(f"threads must be at least 1, not {threads}.")
        self.threads: int = threads or usable_cores()
        pipeline = model if isinstance(model, Pipeline) else load_pipeline(model, engine, self.threads, cache_dir)
        self._steps = list(pipeline.steps)
        self._loaded = replace(pipeline, steps=self._steps)
        # A GPU's memory is also freed when this and its streams are dropped, or at exit while CUDA is still there.
        self._release = weakref.finalize(self._loaded, pipeline.close)
        self._delays = [step.live_runner.delay_frames for step in pipeline.steps]
        self.name: str = pipeline.name
        self.input: InputSpec = pipeline.input
        self.engine: EngineChoice = pipeline.engine
        # A stream's algorithmic delay, or None if the model cannot stream.
        self.latency_seconds: float | None = latency_seconds(pipeline.input, pipeline.preprocessing, self._delays)

    def synthesize(self, emg: Emg, **options: Unpack[InputOptions]) -> Audio:
        """Speak a (samples, channels) array, a file or a `Recording`."""
        frames, warnings = self._frames(emg, options)
        del emg  # A long recording need not stay in memory beside its speech.
        return Audio(self._loaded.run(frames).ravel(), mel.SAMPLE_RATE_HZ, warnings)

    def synthesize_many(self, recordings: Iterable[Emg], **options: Unpack[InputOptions]) -> Iterator[Audio]:
        """Speak each recording, lazily and in order, keeping every core busy."""
        # Not the pool that runs blocks: a recording that waited there for its own blocks could wait for ever.
        with ThreadPoolExecutor(self.threads, "emg2speech-many") as pool:
            yield from map_in_order(partial(self.synthesize, **options), recordings, pool, self.threads)

    def spectrogram(self, emg: Emg, **options: Unpack[InputOptions]) -> Float32:
        """The (frames, 80) log-mel, as the vocoder receives it."""
        return self._loaded.run(self._frames(emg, options)[0], stop=-1)

    def stream(self, **options: Unpack[InputOptions]) -> Stream:
        """Start speaking live. However the input is cut, the speech is that of `synthesize`."""
        if obstacle := stream_obstacle(self._loaded.preprocessing, self._delays):
            raise BundleError(
                f"{self._loaded.name} cannot stream: {obstacle}. Give each phrase to synthesize(), as "
                "`emg2speech live` does, or train a causal model."
            )
        if options.get("channels") is not None:
            raise TypeError("A stream takes no channels option. Push only the model's channels.")
        return Stream(self._loaded, as_recording(Recording(np.empty(0), name="The stream"), options))

    def push_many(self, streams: Sequence[Stream], chunks: Sequence[ArrayLike]) -> list[Audio]:
        """`push` each stream its chunk, as one batch. If any chunk is refused, no stream advances."""
        return push_together(self._loaded, streams, chunks)

    def warm_up(self) -> None:
        """Load the graphs now, so that the first sentence does not wait for them."""
        frames = np.zeros((_WARM_UP_FRAMES, mel.SAMPLES_PER_FRAME, self.input.channels), np.float32)
        self._loaded.run(frames)
        if self.latency_seconds is not None:
            self._loaded.advance([[Cursor() for _ in self._steps]], [frames], False)

    def close(self) -> None:
        """Free the weights, the threads and any GPU memory. Its streams end too."""
        self._steps.clear()
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _frames(self, emg: Emg, options: InputOptions) -> tuple[Float32, tuple[str, ...]]:
        recording, steps = as_recording(emg, options), self._loaded.preprocessing
        frames = model_input(recording, self.input, steps, model=self.name)
        warnings = tuple(warnings_for(recording, self.input, steps, model=self.name))
        for warning in warnings:
            _logger.warning("%s", warning)
        return frames, warnings
