"""Word and character errors, by a speech recogniser from the Hugging Face Hub."""

import re
import unicodedata
from functools import cache
from typing import Any

import jiwer
import opencc
import transformers
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from emg2speech.arrays import Float32
from emg2speech.runtime import words_of
from emg2speech_training.corpora.scripts import is_unspaced
from emg2speech_training.errors import TrainingError

_UNSPACED_LANGUAGES = ("zh", "yue", "ja", "th")
_CODES = {**TO_LANGUAGE_CODE, "cmn": "zh"}
_WHISPER_SAMPLES = 30 * 16000  # What it hears at once.
_MOST_TOKENS = 128  # Given noise, Whisper can repeat itself without end.
# The stems that each ending makes a contraction of.
_BARE_CONTRACTIONS = {
    "t": "ain aren can couldn didn doesn don hadn hasn haven isn mustn shouldn wasn weren won wouldn",
    "s": "he here it let she that there what where who",
    "m": "i",
    "re": "they you",
    "ve": "i they we you",
    "ll": "it that they you",
    "d": "he they you",
}
_RESTORED = {stem + end: f"{stem}'{end}" for end, stems in _BARE_CONTRACTIONS.items() for stem in stems.split()}
_LOOPING_RATIO = 2
_LOOPING_BYTES = 20  # In UTF-8, a Chinese character is three, and says about as much as three letters.


class Listener:
    def __init__(self, model: str, language: str) -> None:
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        try:
            self._pipeline: Any = transformers.pipeline("automatic-speech-recognition", model)
        except (OSError, ValueError) as error:
            raise TrainingError(f"Cannot load the recogniser {model}: {error}") from error
        self.name = model
        self._language = language_code(language)
        self._is_whisper = self._pipeline.model.config.model_type == "whisper"
        self._settings = self._whisper_settings() if self._is_whisper else {}

    def _whisper_settings(self) -> dict[str, object]:
        config = self._pipeline.model.generation_config
        known = config.lang_to_id if config.is_multilingual else ["<|en|>"]
        if f"<|{self._language}|>" not in known:
            raise TrainingError(
                f"The recogniser {self.name} does not know the corpus's language, {self._language!r}. "
                'Give corpus.json a code such as "en" or "zh", or name another --recognizer.'
            )
        settings: dict[str, object] = {"num_beams": 1, "max_new_tokens": _MOST_TOKENS}
        if config.is_multilingual:
            settings |= {"language": self._language, "task": "transcribe"}
        return settings

    def transcribe(self, speech: Float32) -> str:
        """From 16 kHz."""
        if self._is_whisper:
            is_long = len(speech) > _WHISPER_SAMPLES
            result = self._pipeline(speech, generate_kwargs=dict(self._settings), return_timestamps=is_long)
        else:
            result = self._pipeline(speech)
        return str(result["text"]).strip()

    def errors(self, text: str, heard: str) -> dict[str, tuple[int, int]]:
        if self._is_whisper and self._language == "en":  # It settles spellings and numbers.
            text, heard = (self._pipeline.tokenizer.normalize(_with_apostrophes(each)) for each in (text, heard))
        return count_errors(text, heard, self._language)


def language_code(language: str) -> str:
    """Such as "zh", for "zh-CN" or "Mandarin"."""
    name = re.split("[-_]", language.lower())[0]
    return _CODES.get(name, name)


def _with_apostrophes(text: str) -> str:
    """Whisper's normaliser spells out "don't", and would leave "dont" to count as an error against that."""
    plain = text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return re.sub(r"[\w']+", lambda word: _RESTORED.get(word[0], word[0]), plain)


def is_looping(text: str, heard: str) -> bool:
    return len(heard.encode()) > _LOOPING_RATIO * len(text.encode()) + _LOOPING_BYTES


def capped(counts: dict[str, tuple[int, int]]) -> dict[str, tuple[int, int]]:
    """At 100%."""
    return {name: (min(wrong, length), length) for name, (wrong, length) in counts.items()}


def count_errors(text: str, heard: str, language: str) -> dict[str, tuple[int, int]]:
    """(Errors, length) under "cer", and under "wer" if the language has spaces.

    Case and punctuation do not count, nor do apostrophes, nor whether Chinese is simplified or traditional.
    """
    code = language_code(language)
    spaced = code not in _UNSPACED_LANGUAGES and not is_unspaced(text)

    def plain(sentence: str) -> str:
        bare = re.sub("['\N{RIGHT SINGLE QUOTATION MARK}]", "", unicodedata.normalize("NFKC", sentence))
        if spaced:
            return " ".join(words_of(bare))
        # Whisper writes Mandarin in either script, as it pleases.
        return "".join(words_of(bare if code == "ja" else _simplifier().convert(bare)))

    counts = {}
    measures: dict[str, Any] = {"cer": jiwer.process_characters}
    if spaced:
        measures["wer"] = jiwer.process_words
    for name, process in measures.items():
        found = process(plain(text), plain(heard))
        wrong = found.substitutions + found.deletions
        counts[name] = (wrong + found.insertions, wrong + found.hits)
    return counts


@cache
def _simplifier() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")
