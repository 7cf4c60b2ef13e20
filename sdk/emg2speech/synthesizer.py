"""From a recording to speech."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from emg2speech import mel
from emg2speech.arrays import Float32
from emg2speech.audio import Audio
from emg2speech.bundle import Bundle
from emg2speech.conditioning import model_input
from emg2speech.engine import EngineChoice, choose_engine, cpu_runner
from emg2speech.errors import EngineError
from emg2speech.parallel import map_in_order
from emg2speech.preprocessing import InputSpec
from emg2speech.recording import Recording
from emg2speech.runners import run_all
from emg2speech_engines.graph import INPUT, GraphError, usable_cores

Emg = NDArray[Any] | Recording | str | os.PathLike[str]


class InputOptions(TypedDict, total=False):
    """Each defaults to the recording's own value, and else to the model's."""

    sample_rate: float | None
    units: str | None
    mains_hz: float | None


class Synthesizer:
    """A loaded model. It keeps nothing between calls and is safe to share between threads.

    `model` is a bundle's folder, or "demo" for the built-in model, which understands only simulated EMG.
    `threads` defaults to the cores that this process may use.
    """

    def __init__(self, model: str | os.PathLike[str], *, engine: str = "auto", threads: int | None = None) -> None:
        if threads is not None and threads < 1:
            raise EngineError(f"threads must be at least 1, not {threads}.")
        self.engine: EngineChoice = choose_engine(engine)
        self._bundle = bundle = Bundle.open(model, verify_engines=False)
        self.input: InputSpec = bundle.manifest.input
        self.threads: int = threads or usable_cores()
        self._pool = ThreadPoolExecutor(self.threads, "emg2speech")
        self._runners = [
            cpu_runner(stage, bundle.folder, threads=self.threads, pool=self._pool)
            for stage in bundle.manifest.stages
        ]

    def synthesize(self, emg: Emg, **options: Unpack[InputOptions]) -> Audio:
        """Speak a (samples, channels) array, a `.npy` file or a `Recording`."""
        return Audio(self._run(self._frames(emg, options)).ravel(), mel.SAMPLE_RATE_HZ)

    def synthesize_many(self, recordings: Iterable[Emg], **options: Unpack[InputOptions]) -> Iterator[Audio]:
        """Speak each recording, lazily and in order, keeping every core busy."""
        # Not the pool that runs blocks: a recording that waited there for its own blocks could wait for ever.
        with ThreadPoolExecutor(self.threads, "emg2speech-many") as pool:
            yield from map_in_order(partial(self.synthesize, **options), recordings, pool, self.threads)

    def spectrogram(self, emg: Emg, **options: Unpack[InputOptions]) -> Float32:
        """The (frames, 80) log-mel, as the vocoder receives it."""
        return self._run(self._frames(emg, options), stop=-1)

    def warm_up(self) -> None:
        """Load the graphs now, so that the first sentence does not wait for them."""
        self._run(self._bundle.check_arrays()[INPUT])

    def close(self) -> None:
        """Free the weights and the threads."""
        self._runners = []
        self._pool.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _frames(self, emg: Emg, options: InputOptions) -> Float32:
        if isinstance(emg, str | os.PathLike):
            emg = Recording.load(emg)
        if unknown := options.keys() - InputOptions.__annotations__.keys():
            raise TypeError(f"{min(unknown)!r} is not one of the options: sample_rate, units, mains_hz")
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        recording = replace(emg if isinstance(emg, Recording) else Recording(emg), **given)
        return model_input(recording, self.input, self._bundle.manifest.preprocessing, model=self._bundle.name)

    def _run(self, frames: Float32, stop: int | None = None) -> Float32:
        if not (runners := self._runners):
            raise EngineError("This Synthesizer is closed. Make a new one.")
        for stage, runner in zip(self._bundle.manifest.stages, runners[:stop], strict=False):
            try:
                frames = run_all(runner, frames)
            except GraphError as error:
                raise EngineError(str(error)) from error
            if not np.isfinite(frames).all():
                raise EngineError(
                    f"The {stage.name} of {self._bundle.name} gave NaN or infinity. "
                    "Check that the recording comes from the rig that the model was trained on."
                )
        return frames
