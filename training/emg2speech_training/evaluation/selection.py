"""The rows of each corpus that bundles are measured on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from emg2speech import Audio, mel
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.pool import pooled_row
from emg2speech_training.corpora.scripts import is_unspaced
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.errors import CorpusError
from emg2speech_training.evaluation.measures import Row
from emg2speech_training.evaluation.recognition import language_code


@dataclass(frozen=True)
class Selection:
    name: str
    corpus: Corpus
    utterances: Sequence[Utterance]
    is_pooled: bool

    def blank_rows(self) -> list[Row]:
        rows = []
        for utterance in self.utterances:
            sentence = pooled_row(utterance, Path(self.name)).key if self.is_pooled else utterance.key
            rows.append(Row(self.name, utterance.emg, utterance.text, sentence))
        return rows

    def check_language(self) -> None:
        """English is the default, and a recogniser that is told so would translate."""
        text = " ".join(row.text for row in self.utterances)
        if language_code(self.corpus.rig.language) == "en" and is_unspaced(text):
            raise CorpusError(f'The text of {self.name} is not English. Give corpus.json its "language", such as "zh".')

    @cached_property
    def recorded(self) -> list[Audio]:
        """A silent row's speech is that of its voiced twin. A corpus of text alone has none."""
        corpus = self.corpus
        if not any(row.audio for row in corpus.utterances):
            return []
        speech = corpus.read_each(self.utterances, lambda row: corpus.speech(corpus.voiced_twin(row)))
        return [Audio(speech[row], mel.SAMPLE_RATE_HZ) for row in self.utterances]


def select(corpora: Sequence[Corpus], split: str, mode: str | None) -> list[Selection]:
    """All in one mode and one language, so that they pool. The default mode is silent, if each corpus has it."""
    languages = sorted({language_code(corpus.rig.language) for corpus in corpora})
    if len(languages) > 1:
        raise CorpusError(f"The corpora are in different languages: {', '.join(languages)}. Evaluate each alone.")
    mode = mode or ("silent" if all(_rows(corpus, split, "silent") for corpus in corpora) else "voiced")
    selections = []
    for name, corpus in zip(_names(corpora), corpora, strict=True):
        rows = _rows(corpus, split, mode)
        if not rows:
            raise CorpusError(f"{corpus.folder} has no {mode} rows in the {split} split. Change --split or --mode.")
        selections.append(Selection(name, corpus, rows, is_pooled=len(corpora) > 1))
    return selections


def _rows(corpus: Corpus, split: str, mode: str) -> list[Utterance]:
    return [row for row in corpus.utterances if row.split == split and row.mode == mode]


def _names(corpora: Sequence[Corpus]) -> list[str]:
    """The folders' own names, unless two share one."""
    names = [corpus.folder.resolve().name for corpus in corpora]
    return names if len(set(names)) == len(names) else [corpus.folder.as_posix() for corpus in corpora]
