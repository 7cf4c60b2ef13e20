"""What `Synthesizer` and `Recognizer` share: a model's life, and a recording's way into it."""

import logging
import os
from typing import ClassVar, Self

from emg2speech.bundles import Output
from emg2speech.preprocessing import InputSpec, Preprocessed
from emg2speech.recordings import Emg, InputOptions, as_recording
from emg2speech.runtime import EngineChoice, Pipeline, load_pipeline
from emg2speech.storage import Cache

_logger = logging.getLogger("emg2speech.recordings")


class Loaded:
    _LAST_OUTPUT: ClassVar[Output]  # Stages after the one that gives this are not loaded.

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        engine: str = "auto",
        threads: int | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self._adopt(
            load_pipeline(model, engine=engine, threads=threads, cache=Cache(cache_dir), until=self._LAST_OUTPUT)
        )

    @classmethod
    def from_pipeline(cls, pipeline: Pipeline) -> Self:
        """For an engine that loads no bundle, as the PyTorch one does."""
        loaded = cls.__new__(cls)
        loaded._adopt(pipeline)
        return loaded

    def warm_up(self) -> None:
        """Load the graphs now, so that the first sentence does not wait for them."""
        self._pipeline.warm_up()

    def close(self) -> None:
        """Free the weights, the threads and any GPU memory. Its streams end too."""
        self._pipeline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _adopt(self, pipeline: Pipeline) -> None:
        """A subclass also raises if the model is of no use to it."""
        self._pipeline = pipeline
        self.name: str = pipeline.name
        self.input: InputSpec = pipeline.input
        self.engine: EngineChoice = pipeline.engine

    def _preprocess(self, emg: Emg, options: InputOptions) -> Preprocessed:
        preprocessed = self._pipeline.preprocess(as_recording(emg, options))
        for warning in preprocessed.warnings:
            _logger.warning("%s", warning)
        return preprocessed
