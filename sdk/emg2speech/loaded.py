"""What `Synthesizer` and `Recognizer` share: a model's life, and a recording's way into it."""

import logging
import os
import weakref
from dataclasses import replace
from typing import ClassVar, Self

from emg2speech.arrays import Float32
from emg2speech.backends.choice import load_pipeline
from emg2speech.cache import Cache
from emg2speech.conditioning import model_input
from emg2speech.errors import EngineError
from emg2speech.manifest import Output
from emg2speech.options import Emg, as_recording
from emg2speech.parallel import lending
from emg2speech.pipeline import EngineChoice, Pipeline
from emg2speech.preprocessing import InputSpec
from emg2speech.recording import InputOptions
from emg2speech_engines.graph import usable_cores

_logger = logging.getLogger("emg2speech.recordings")


class Loaded:
    _LAST_OUTPUT: ClassVar[Output]  # Stages after the one that gives this are not loaded.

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
        if not isinstance(model, Pipeline):
            model = load_pipeline(model, engine, self.threads, Cache(cache_dir), until=self._LAST_OUTPUT)
        self._steps = list(model.steps)
        self._loaded = replace(model, steps=self._steps)
        # A GPU's memory is also freed when this and its streams are dropped, or at exit while CUDA is still there.
        self._release = weakref.finalize(self._loaded, model.close)
        self.name: str = model.name
        self.input: InputSpec = model.input
        self.engine: EngineChoice = model.engine
        # While one recording waits for a GPU, its core can preprocess another.
        self.recordings_at_once: int = self.threads + 1 if model.on_gpu else self.threads
        self._adopt(self._loaded)

    def warm_up(self) -> None:
        """Load the graphs now, so that the first sentence does not wait for them."""
        self._loaded.warm_up()

    def close(self) -> None:
        """Free the weights, the threads and any GPU memory. Its streams end too."""
        self._steps.clear()
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _adopt(self, pipeline: Pipeline) -> None:
        """Raise if the model is of no use to this class."""

    def _frames(self, emg: Emg, options: InputOptions) -> tuple[Float32, tuple[str, ...]]:
        warnings: list[str] = []
        recording, steps = as_recording(emg, options), self._loaded.preprocessing
        with lending(self._loaded.pool if self._steps else None, self.threads):
            frames = model_input(recording, self.input, steps, model=self.name, warnings=warnings)
        for warning in warnings:
            _logger.warning("%s", warning)
        return frames, tuple(warnings)
