"""Several corpora as one, so that days and speakers train together."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from emg2speech.arrays import Float32
from emg2speech.recordings import Recording
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.detect import open_corpus
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.corpora.textgrids import Phone
from emg2speech_training.errors import CorpusError


@dataclass(frozen=True)
class Pool(Corpus):
    """Its folder holds all the others, and its rig is the first one's. Each row is read by its own corpus."""

    sources: Mapping[Utterance, tuple[Corpus, Utterance]] = field(default_factory=dict)

    @property
    def folders(self) -> list[Path]:
        return list(dict.fromkeys(corpus.folder for corpus, _ in self.sources.values()))

    def load(self, row: Utterance) -> Recording:
        corpus, own = self.sources[row]
        if corpus.rig == self.rig:
            return corpus.load(own)
        return corpus.with_rig(corpus.load(own), in_microvolts=bool(self.rig.microvolts_per_unit))

    def speech(self, row: Utterance) -> Float32:
        corpus, own = self.sources[row]
        return corpus.speech(own)

    def digest(self, row: Utterance) -> str:
        corpus, own = self.sources[row]
        return corpus.digest(own)

    def phones(self, row: Utterance) -> list[Phone]:
        corpus, own = self.sources[row]
        return corpus.phones(own)


def open_each(paths: Sequence[Path], split_file: Path | None = None) -> list[Corpus]:
    folders = [path.resolve() for path in paths]
    for path, folder in zip(paths, folders, strict=True):
        if folders.count(folder) > 1:
            raise CorpusError(f"{path} is named twice. Name each corpus once.")
    return [open_corpus(path, split_file) for path in paths]


def open_corpora(paths: Sequence[Path], split_file: Path | None = None) -> Corpus:
    corpora = open_each(paths, split_file)
    if len(corpora) == 1:
        return corpora[0]
    for corpus in corpora:
        if corpus.filtered:
            raise CorpusError(f"{corpus.folder} is filtered already, so it cannot be pooled. Train on it alone.")
    folders = [corpus.folder.resolve() for corpus in corpora]
    root = Path(os.path.commonpath(folders))
    sources = {
        pooled_row(row, folder.relative_to(root)): (corpus, row)
        for corpus, folder in zip(corpora, folders, strict=True)
        for row in corpus.utterances
    }
    rig = msgspec.structs.replace(corpora[0].rig, simulated=all(corpus.rig.simulated for corpus in corpora))
    return Pool(root, rig, list(sources), sources=sources)


def pooled_row(row: Utterance, folder: Path) -> Utterance:
    """One corpus's `sentence` means nothing in another, so rows with a text are paired by that."""
    named = {column: getattr(row, column) for column in ("emg", "audio", "alignment", "target")}
    paths = {column: (folder / name).as_posix() for column, name in named.items() if name}
    sentence = f"{folder.as_posix()} {row.sentence}" if row.sentence and not row.text else ""
    return msgspec.structs.replace(row, sentence=sentence, **paths)
