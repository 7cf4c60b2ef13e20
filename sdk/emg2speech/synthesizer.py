"""From a recording to speech."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from emg2speech import mel
from emg2speech.arrays import Float32, Indices
from emg2speech.audio import Audio
from emg2speech.errors import BundleError
from emg2speech.loaded import Loaded
from emg2speech.options import Emg, as_recording
from emg2speech.parallel import map_in_order
from emg2speech.pipeline import Pipeline, stream_obstacle
from emg2speech.recording import InputOptions, Recording
from emg2speech.stream import Stream, push_together


class Synthesizer(Loaded):
    """A loaded model. It keeps nothing between calls and is safe to share between threads.

    `model` is a bundle's folder, "hf://owner/name", or "demo": built in, and only for simulated EMG.
    `engine` is "auto", "cpu", "openvino", "cuda" or "tensorrt". `threads` defaults to the cores that this process
    may use. `cache_dir` keeps hub models, rebuilt engines and the verdicts of their checks.
    """

    _LAST_OUTPUT = "audio"

    def _adopt(self, pipeline: Pipeline) -> None:
        if not (pipeline.gives("audio") or pipeline.gives("units")):
            raise BundleError(f"{self.name} gives text, not speech. Use emg2speech transcribe, or Recognizer.")
        # A stream's algorithmic delay, or None if the model cannot stream.
        self.latency_seconds: float | None = pipeline.latency_seconds

    def synthesize(self, emg: Emg, **options: Unpack[InputOptions]) -> Audio:
        """Speak a (samples, channels) array, a file or a `Recording`."""
        frames, warnings = self._frames(emg, options)
        del emg  # A long recording need not stay in memory beside its speech.
        return Audio(self._loaded.run(frames, "audio").ravel(), mel.SAMPLE_RATE_HZ, warnings)

    def synthesize_many(self, recordings: Iterable[Emg], **options: Unpack[InputOptions]) -> Iterator[Audio]:
        """Speak each recording, lazily and in order, keeping every core busy."""
        # Not the pool that runs blocks: a recording that waited there for its own blocks could wait for ever.
        with ThreadPoolExecutor(self.recordings_at_once, "emg2speech-many") as pool:
            yield from map_in_order(partial(self.synthesize, **options), recordings, pool, self.recordings_at_once)

    def spectrogram(self, emg: Emg, **options: Unpack[InputOptions]) -> Float32:
        """The (frames, 80) log-mel, as the vocoder receives it."""
        return self._loaded.run(self._frames(emg, options)[0], "mel").reshape(-1, mel.BINS)

    def speech_units(self, emg: Emg, **options: Unpack[InputOptions]) -> Indices:
        """For a unit model, the decoded sequence of units."""
        return self._loaded.run(self._frames(emg, options)[0], "units").ravel().astype(np.int64)

    def stream(self, **options: Unpack[InputOptions]) -> Stream:
        """Start speaking live. However the input is cut, the speech is that of `synthesize`."""
        self._loaded.require("audio")
        if obstacle := stream_obstacle(self._loaded.preprocessing, [step.stage for step in self._steps]):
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
