"""From a recording to text."""

from typing import Unpack

from emg2speech.errors import BundleError
from emg2speech.loaded import Loaded
from emg2speech.options import Emg
from emg2speech.pipeline import Pipeline
from emg2speech.recording import InputOptions


class Recognizer(Loaded):
    """A loaded model that writes what was said. It takes the arguments of `Synthesizer`, and is as safe to share."""

    _LAST_OUTPUT = "scores"

    def _adopt(self, pipeline: Pipeline) -> None:
        if not (write := pipeline.writer()):
            remedy = "Export it with --lexicon and --language-model" if pipeline.heads else "Use it with synth"
            raise BundleError(f"{self.name} gives no text. {remedy}.")
        self._write = write

    def transcribe(self, recording: Emg, **options: Unpack[InputOptions]) -> str:
        """The words in a (samples, channels) array, a file or a `Recording`."""
        return self._write(self._loaded.run(self._frames(recording, options)[0], "scores"))
