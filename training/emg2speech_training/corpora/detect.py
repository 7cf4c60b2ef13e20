"""Tell which layout a corpus folder has."""

from pathlib import Path

from emg2speech_training.corpora import gowda, sonispeech
from emg2speech_training.corpora.corpus import TABLE, Corpus
from emg2speech_training.corpora.gaddy import read_gaddy
from emg2speech_training.errors import CorpusError

_GADDYS_FOLDER = "emg_data"


def is_corpus(folder: Path) -> bool:
    names = (TABLE, _GADDYS_FOLDER, gowda.DATA)
    return any((folder / name).exists() for name in names) or bool(sonispeech.sessions_in(folder))


def open_corpus(folder: Path, split_file: Path | None = None) -> Corpus:
    if (folder / _GADDYS_FOLDER).is_dir():
        return read_gaddy(folder, split_file)
    if split_file:
        raise CorpusError(f"--split-file is for Gaddy's layout, but {folder} has no emg_data folder.")
    if sonispeech.sessions_in(folder):
        return sonispeech.read_sessions(folder)
    return gowda.read_pickles(folder) if (folder / gowda.DATA).exists() else Corpus.read(folder)
