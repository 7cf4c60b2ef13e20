"""From a recording to text."""

from typing import Unpack

from emg2speech.loaded import Loaded
from emg2speech.recordings import Emg, InputOptions
from emg2speech.runtime import Pipeline, required_writer


class Recognizer(Loaded):
    """A loaded model that writes what was said. It takes the arguments of `Synthesizer`, and is as safe to share."""

    _LAST_OUTPUT = "scores"

    def _adopt(self, pipeline: Pipeline) -> None:
        super()._adopt(pipeline)
        self._write = required_writer(pipeline)

    def transcribe(self, recording: Emg, **options: Unpack[InputOptions]) -> str:
        """The words in a (samples, channels) array, a file or a `Recording`."""
        outputs = self._pipeline.run(self._preprocess(recording, options), "scores")
        return self._write(outputs.arrays["scores"])
