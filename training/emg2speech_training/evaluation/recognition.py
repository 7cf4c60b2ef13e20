"""Word and character errors, by a speech recogniser from the Hugging Face Hub."""

import re
from typing import Any

import jiwer
import transformers

from emg2speech.arrays import Float32
from emg2speech_training.ctc.spelling import words_of
from emg2speech_training.errors import TrainingError

_UNSPACED_LANGUAGES = ("zh", "ja", "th")
_MOST_TOKENS = 128  # Given noise, Whisper can repeat itself without end.


class Listener:
    def __init__(self, model: str, language: str) -> None:
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        try:
            self._pipeline: Any = transformers.pipeline("automatic-speech-recognition", model)
        except (OSError, ValueError) as error:
            raise TrainingError(f"Cannot load the recogniser {model}: {error}") from error
        self._language = re.split("[-_]", language.lower())[0]
        self._is_whisper = self._pipeline.model.config.model_type == "whisper"

    def transcribe(self, speech: Float32) -> str:
        """From 16 kHz."""
        settings: dict[str, object] = {"num_beams": 1, "max_new_tokens": _MOST_TOKENS}
        if self._is_whisper and self._pipeline.model.generation_config.is_multilingual:
            settings |= {"language": self._language, "task": "transcribe"}
        result = self._pipeline(speech, generate_kwargs=settings) if self._is_whisper else self._pipeline(speech)
        return str(result["text"]).strip()

    def errors(self, text: str, heard: str) -> dict[str, tuple[int, int]]:
        if self._is_whisper and self._language == "en":  # It settles spellings and numbers.
            text, heard = (self._pipeline.tokenizer.normalize(words) for words in (text, heard))
        return count_errors(text, heard, self._language)


def count_errors(text: str, heard: str, language: str) -> dict[str, tuple[int, int]]:
    """(Errors, length) under "cer", and under "wer" if the language has spaces. Case and punctuation do not count."""
    spaced = re.split("[-_]", language.lower())[0] not in _UNSPACED_LANGUAGES

    def plain(words: str) -> str:
        return (" " if spaced else "").join(words_of(words))

    counts = {}
    measures: dict[str, Any] = {"cer": jiwer.process_characters}
    if spaced:
        measures["wer"] = jiwer.process_words
    for name, process in measures.items():
        found = process(plain(text), plain(heard))
        wrong = found.substitutions + found.deletions
        counts[name] = (wrong + found.insertions, wrong + found.hits)
    return counts
