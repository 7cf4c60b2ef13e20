"""Tell which layout a corpus folder has."""

from pathlib import Path

from emg2speech_training import pickled_corpus
from emg2speech_training.corpus import Corpus
from emg2speech_training.errors import CorpusError
from emg2speech_training.gaddy_corpus import read_gaddy


def open_corpus(folder: Path, split_file: Path | None = None) -> Corpus:
    if (folder / "emg_data").is_dir():
        return read_gaddy(folder, split_file)
    if split_file:
        raise CorpusError(f"--split-file is for Gaddy's layout, but {folder} has no emg_data folder.")
    return pickled_corpus.read_pickles(folder) if (folder / pickled_corpus.DATA).exists() else Corpus.read(folder)
