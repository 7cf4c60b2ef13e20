"""Which state of which phone each frame of a row is in."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d

from emg2speech.arrays import Float32, Float64, Indices
from emg2speech.bundles import SILENCE, Head
from emg2speech.preprocessing import Envelopes
from emg2speech.runtime import Spelling, words_of
from emg2speech_export.language.dictionaries import (
    Dictionary,
    as_listed,
    english,
    listed,
    phone_among,
    read_dictionary,
    spelled_with,
)
from emg2speech_training.corpora.textgrids import Phone
from emg2speech_training.errors import CorpusError

LEXICON = "lexicon.txt"
Sentence = list[list[Spelling]]  # Each word's ways to be said.
_logger = logging.getLogger("emg2speech")
_SILENT_SHARE = 0.15
_SMOOTHING_FRAMES = 9
_UNSEEN_COUNT = 0.3


def dictionary_for(folders: Iterable[Path]) -> Dictionary:
    """CMU's, with the words of each corpus's own lexicon."""
    dictionary = english()
    for path in (folder / LEXICON for folder in folders):
        if path.exists():
            dictionary = dictionary | {word: ways for word, ways in read_dictionary(path).items() if ways}
    return dictionary


def plain_words(text: str, dictionary: Dictionary) -> list[str]:
    words = (as_listed(word, dictionary) for word in words_of(text))
    return [word for word in words if word]


def sentence_of(text: str, dictionary: Dictionary, head: Head) -> Sentence | None:
    """None if the dictionary lacks a word."""
    words = plain_words(text, dictionary)
    if not all(word in dictionary for word in words):
        return None
    return [spelled_with(head.symbols, word, dictionary[word]) for word in words]


def report_left_out(texts: Sequence[str], dictionary: Dictionary, folder: Path, *, kept: int) -> None:
    """Warn of the rows whose `texts` cannot be pronounced. It is an error if no others were kept."""
    unknown = {word for text in texts for word in plain_words(text, dictionary)} - dictionary.keys()
    cause = f"the dictionary lacks {listed(unknown)}. Put their phones in the corpus's {LEXICON}."
    if not unknown:
        cause = "their text has no words."
    if not kept:
        raise CorpusError(f"No row of {folder} can be used, since {cause}")
    if texts:
        _logger.warning("%d rows are left out, since %s", len(texts), cause)


def from_textgrid(phones: Sequence[Phone], seconds: Float64, head: Head) -> Indices | None:
    """For frames at these times. A phone's states share it equally. None unless its phones are ARPAbet's."""
    known = [phone_among(head.symbols, phone.label) for phone in phones]
    if not phones or None in known:
        return None
    targets = np.full(len(seconds), head.columns_of(SILENCE)[0])
    for (start, end, _), phone in zip(phones, filter(None, known), strict=True):
        inside = (start <= seconds) & (seconds < end)
        columns = head.columns_of(phone)
        targets[inside] = columns[0] + (len(columns) * (seconds[inside] - start) / (end - start)).astype(int)
    return targets


def working_frames(features: Float32) -> range:
    """From the first to the last in which the muscles work."""
    effort = uniform_filter1d(features[:, :, 1 : Envelopes.BANDS].mean(axis=(1, 2)), _SMOOTHING_FRAMES)
    working = np.flatnonzero(effort >= np.quantile(effort, [0.05, 0.95]) @ [0.6, 0.4] - 1e-6)
    return range(working[0], working[-1] + 1)


def evenly(features: Float32, sentence: Sentence, head: Head) -> Indices:
    """A first guess: the states share equally the span in which the muscles work."""
    working = working_frames(features)
    states = np.array(states_of(sentence, head))
    targets = np.full(len(features), head.columns_of(SILENCE)[0])
    targets[working] = states[np.arange(len(working)) * len(states) // len(working)]
    return targets


def neighbours_of(states: Indices, head: Head) -> Indices:
    """With two states a phone: for a first state the phone before, and for a second the phone after."""
    phones, halves = np.divmod(states, 2)
    is_first = np.append(True, (np.diff(phones) != 0) | (np.diff(halves) < 0))
    silence = head.symbols.index(SILENCE)
    in_turn = np.array([silence, *phones[is_first], silence])
    neighbours: Indices = in_turn[np.cumsum(is_first) - 1 + 2 * halves]
    return neighbours


def states_of(sentence: Sentence, head: Head) -> list[int]:
    return [column for ways in sentence for phone in ways[0] for column in head.columns_of(phone)]


def log_prior(sentences: Iterable[Sentence], head: Head) -> Float32:
    """By the texts, so that it does not follow an alignment that is going wrong."""
    counts = np.bincount(
        np.array([state for sentence in sentences for state in states_of(sentence, head)], int), minlength=head.size
    )
    shares = counts + 0.002 * counts.sum() + 1
    shares[head.columns_of(SILENCE)[0]] = _SILENT_SHARE * shares.sum()
    prior: Float32 = np.log(shares / shares.sum()).astype(np.float32)
    return prior


def neighbour_log_prior(sentences: Iterable[Sentence], head: Head) -> Float32:
    """(states, phones)"""
    counts = np.full((head.size, len(head.symbols)), _UNSEEN_COUNT)
    for sentence in filter(None, sentences):
        states = np.array(states_of(sentence, head))
        np.add.at(counts, (states, neighbours_of(states, head)), 1)
    prior: Float32 = np.log(counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
    return prior
