"""Choose a bundle's words, their n-gram model and their voice, and write them with the graph that the search walks."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from emg2speech.bundles import SILENCE, Bundle, Head, Lexicon, numbered
from emg2speech.runtime import Ngrams, Progress, Pronunciations, Search, search_graph
from emg2speech_export.errors import ExportError
from emg2speech_export.language import estimation
from emg2speech_export.language.dictionaries import (
    Dictionary,
    english,
    listed,
    read_dictionary,
    read_sentences,
    spelled_with,
)
from emg2speech_export.language.rescorers import with_rescorer
from emg2speech_export.language.tuning import PHRASES, Tuning, tuning_for
from emg2speech_export.language.voices import is_own, write_voice

_CTC = Lexicon(words="lexicon.txt", language_model="words.arpa", graph="words.fst")


@dataclass(frozen=True, kw_only=True)
class Language:
    """With no files, it is all of English that both CMU's dictionary and Sphinx's trigram have."""

    lexicon: Path | None = None  # Its pronunciations come before CMU's.
    language_model: Path | None = None  # ARPA.
    vocabulary: Path | None = None
    phrases: Path | None = None
    text: Path | None = None
    rescorer: str | None = None  # A causal language model's folder, or its name on the hub.
    voice: str | None = None
    voice_vocoder: Path | None = None  # For a voice of our own.
    min_confidence: float | None = None

    def write(self, folder: Path, heads: Sequence[Head], log: Progress) -> Lexicon:
        head = _phone_head(heads)
        if self.voice_vocoder and not is_own(self.voice or ""):
            raise ExportError("--voice-vocoder is for a --voice from emg2speech-train voice. Drop it.")
        if self.rescorer and (self.phrases or not head.states):
            raise ExportError("--rescorer is for a word model that says free sentences. Drop it, or drop --phrases.")
        own = {word: ways for word, ways in read_dictionary(self.lexicon).items() if ways} if self.lexicon else {}
        # A model and a dictionary that come together may be for any language.
        dictionary = own if own and self.language_model else english() | own
        model = self._model(dictionary, own)
        spelled = ((word, dictionary.get(word.casefold())) for word in model.words)
        pronunciations = {word: spelled_with(head.symbols, word, ways) for word, ways in spelled if ways}
        if not pronunciations:
            raise ExportError(f"The dictionary has none of the words of {self.language_model}, which must be ARPA.")
        voice = write_voice(self.voice, dictionary, folder, log, self.voice_vocoder) if self.voice else None
        log(f"Building the search for {len(pronunciations):,} words and {len(model.probabilities):,} n-grams")
        lexicon = write_search(folder, head, pronunciations, model, PHRASES.suited_to(head) if self.phrases else None)
        if self.rescorer:
            lexicon = with_rescorer(lexicon, self.rescorer, list(pronunciations), folder, log)
        return msgspec.structs.replace(
            lexicon,
            min_confidence=lexicon.min_confidence if self.min_confidence is None else self.min_confidence,
            voice=voice,
        )

    def _model(self, dictionary: Dictionary, own: Dictionary) -> Ngrams:
        if self.phrases:
            if self.vocabulary or self.text or self.language_model:
                raise ExportError("--phrases is the whole language. Drop --vocabulary, --text and --language-model.")
            phrases = read_sentences(self.phrases)
            _require_known({word for phrase in phrases for word in phrase}, dictionary, self.phrases)
            return estimation.closed(phrases)
        if self.language_model:
            if self.vocabulary or self.text:
                raise ExportError("--vocabulary and --text change the default model. Drop them or --language-model.")
            try:
                return Ngrams.read(self.language_model)
            except (OSError, ValueError) as error:
                raise ExportError(f"Cannot read {self.language_model} as ARPA in UTF-8: {error}.") from error
        sentences = read_sentences(self.text) if self.text else []
        if self.vocabulary:
            words = {word for sentence in read_sentences(self.vocabulary) for word in sentence}
            _require_known(words, dictionary, self.vocabulary)
        else:
            words = {*estimation.common_words(), *own, *(word for sentence in sentences for word in sentence)}
        model = estimation.general(words & dictionary.keys())
        return estimation.adapted(model, sentences) if sentences else model


@dataclass(frozen=True)
class Inherited:
    """The language of another bundle, for a model with the same phones."""

    bundle: Bundle

    def write(self, folder: Path, heads: Sequence[Head], log: Progress) -> Lexicon:
        lexicon = self.bundle.manifest.lexicon
        if lexicon is None or tuple(heads) != self.bundle.manifest.heads:
            raise ExportError(f"{self.bundle.name} has no words for this model's phones.")
        manifest = self.bundle.manifest
        # A graph's weights lie in a file of their own, under the same first name.
        parts = {"rescorer", *(stage.name for stage in manifest.voice_stages)}
        for name in lexicon.files | {name for name in manifest.sha256 if name.partition(".")[0] in parts}:
            shutil.copyfile(self.bundle.folder / name, folder / name)
        return lexicon


def write_search(
    folder: Path, head: Head, pronunciations: Pronunciations, model: Ngrams, tuning: Tuning | None = None
) -> Lexicon:
    """A CTC head is not tuned. For any other, the default `tuning` goes by the number of words."""
    lexicon = _CTC
    costs = {}
    if head.states:
        tuning = tuning or tuning_for(len(pronunciations)).suited_to(head)
        costs = {"word_cost": tuning.word_cost, "phone_cost": tuning.phone_cost}
        lexicon = msgspec.structs.replace(
            lexicon,
            weight=tuning.weight,
            margin=tuning.margin,
            wide_pass=tuning.wide_pass,
            confidence=tuning.confidence,
            min_confidence=tuning.min_confidence,
        )
    lines = (" ".join([word, *spelling]) for word, spellings in pronunciations.items() for spelling in spellings)
    (folder / lexicon.words).write_text("\n".join(lines), "utf-8")
    model.write(folder / lexicon.language_model)
    graph = search_graph(head, pronunciations, model, **costs)
    if not graph.write(str(folder / str(lexicon.graph))):
        raise ExportError(f"Cannot write the search's graph in {folder}. Is the disk full?")
    Search(lexicon, head, folder)
    return lexicon


def _phone_head(heads: Sequence[Head]) -> Head:
    head = next((head for head in heads if head.name == "phones"), None)
    if head is None:
        raise ExportError("This model has no phone head.")
    if head.symbols == numbered(len(head.symbols)) or SILENCE not in head.symbols:
        raise ExportError("Name the model's phones with --phones.")
    return head


def _require_known(words: set[str], dictionary: Dictionary, source: Path) -> None:
    unknown = words - dictionary.keys()
    if unknown:
        raise ExportError(
            f"The dictionary lacks these words of {source}: {listed(unknown)}. "
            "Write numbers as words, or give pronunciations with --lexicon."
        )
