"""Teach our duration-and-mel decoder a person's voice, from the dictionary's phones for what they said."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from emg2speech import mel
from emg2speech.arrays import Float32, Indices
from emg2speech.bundles import SILENCE, Head
from emg2speech.runtime import Aligner
from emg2speech_export.checkpoints.own import VoiceCheckpoint
from emg2speech_export.language.dictionaries import PHONES, listed, spelled_with
from emg2speech_export.language.sounds import SYMBOLS, own_symbols
from emg2speech_export.models.unit_decoder import UnitDecoder
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.ctc.decoder_task import Batch, Objective
from emg2speech_training.errors import CorpusError, TrainingError
from emg2speech_training.loop.task import by_length, hold_out
from emg2speech_training.mel_statistics import mel_statistics
from emg2speech_training.recipes import VoiceRecipe
from emg2speech_training.words import targets
from emg2speech_training.words.flat_start import linear_alignments

_logger = logging.getLogger("emg2speech")
# First guesses have one state a phone. With two, the linear model lets a consonant's second state take the vowel.
_WHOLE = Head(name="phones", symbols=PHONES, states=1)
# Halves show where one phone ends and the same one begins again.
_HEAD = Head(name="phones", symbols=PHONES, states=2)
_SURENESS = 10  # Of a first guess, beside the cost of a pause.
_QUIET = _HEAD.columns_of(SILENCE)[0]
_PEAK = 0.9
_LAST_PAUSE_FRAMES = 10
_BANDS = 20  # Of the mel, for the linear model.


@dataclass(frozen=True)
class _Take:
    log_mel: Float32
    sentence: targets.Sentence  # With only the way of saying each word that a bundle will ask for.
    symbols: list[str]
    phones: Indices | None  # Of each frame, by its TextGrid.


@dataclass(frozen=True)
class Timed:
    utterance: Utterance
    symbols: Indices
    durations: Float32  # In frames.
    log_mel: Float32

    @property
    def frames(self) -> int:
        return len(self.log_mel)


class VoiceTask:
    def __init__(
        self, corpus: Corpus, recipe: VoiceRecipe, initial: Path | None, run: Path, saved: dict[str, Any] | None
    ) -> None:
        if initial:
            raise TrainingError("A voice is trained from the start. Drop --init.")
        self.training, self.validation = hold_out(timed_rows(corpus, textgrids=recipe.textgrids), recipe)
        heard = {SYMBOLS[symbol].rstrip("0") for row in self.training for symbol in row.symbols}
        unheard = set(PHONES) - heard - {SILENCE}
        if unheard:
            _logger.warning("No training row has %s, so words with those phones will sound wrong.", listed(unheard))
        if saved:
            self.checkpoint = VoiceCheckpoint.from_dict(saved, run)
        else:
            torch.manual_seed(recipe.seed)
            decoder = UnitDecoder(replace(recipe.model, units=len(SYMBOLS)))
            # A vowel that is never heard unstressed then still sounds like itself.
            table = decoder.timing.embedding.weight.data
            table[:] = table[[SYMBOLS.index(symbol.rstrip("0")) for symbol in SYMBOLS]]
            decoder.drawing.mel_mean, decoder.drawing.mel_std = mel_statistics(row.log_mel for row in self.training)
            self.checkpoint = VoiceCheckpoint(decoder, SYMBOLS)
        self.objective = Objective(self.checkpoint.decoder)

    def shards(self, order: Sequence[Timed], frames: int, rng: np.random.Generator) -> list[list[Timed]]:
        return by_length(order, frames, rng)

    def weight(self, item: Timed) -> int:
        return item.frames

    def batch(self, shard: Sequence[Timed], epoch: int | None, rng: np.random.Generator, device: torch.device) -> Batch:
        return Batch.of([(row.symbols, row.durations, row.log_mel) for row in shard], device)


def timed_rows(corpus: Corpus, *, textgrids: bool) -> list[Timed]:
    takes = _takes(corpus, textgrids=textgrids)
    guesses = {}
    if any(take.phones is None for take in takes.values()):
        rows = [(_bands(take.log_mel), take.sentence) for take in takes.values()]
        guesses = dict(zip(takes, linear_alignments(rows, _WHOLE), strict=True))
    aligner = Aligner(_HEAD)

    def timed(row: Utterance) -> Timed:
        take = takes[row]
        # A TextGrid may have other phones than the dictionary's. These are laid over them as nearly as they go.
        given = guesses[row] if take.phones is None else take.phones
        scores = _SURENESS * np.eye(_WHOLE.size, dtype=np.float32)[given]
        alignment = aligner(scores.repeat(_HEAD.states, axis=1), take.sentence)
        if not alignment:
            raise ValueError("its audio is too short for its text")
        return _timed(row, take, alignment.columns)

    return list(corpus.read_each(list(takes), timed).values())


def _takes(corpus: Corpus, *, textgrids: bool) -> dict[Utterance, _Take]:
    dictionary = targets.dictionary_for(corpus.folders)
    voiced = [row for row in corpus.training_rows(with_silent=False) if row.audio]
    if not voiced:
        raise CorpusError(f"A voice learns from recorded speech, but no training row of {corpus.folder} has audio.")
    words = {row: targets.plain_words(row.text, dictionary) for row in voiced}
    is_usable = {row: bool(each) and dictionary.keys() >= set(each) for row, each in words.items()}
    usable = [row for row in voiced if is_usable[row]]
    left_out = [row.text for row in voiced if not is_usable[row]]
    targets.report_left_out(left_out, dictionary, corpus.folder, kept=len(usable))

    def read(row: Utterance) -> _Take:
        speech = corpus.speech(row)
        if not speech.any():
            raise ValueError("its audio is silent")
        log_mel = mel.log_mel(speech * np.float32(_PEAK / np.abs(speech).max()))
        seconds = (np.arange(len(log_mel)) + 0.5) / mel.FRAME_RATE_HZ
        return _Take(
            log_mel=log_mel,
            sentence=[spelled_with(PHONES, word, dictionary[word][:1]) for word in words[row]],
            symbols=[symbol for word in words[row] for symbol in own_symbols(word, dictionary[word][0])],
            phones=targets.from_textgrid(corpus.phones(row) if textgrids else [], seconds, _WHOLE),
        )

    return corpus.read_each(usable, read)


def _bands(log_mel: Float32) -> Float32:
    """In the shape of one electrode's envelopes."""
    bands = log_mel.reshape(len(log_mel), 1, _BANDS, -1).mean(axis=3)
    scaled: Float32 = (bands - bands.mean(axis=0)) / (bands.std() + np.float32(1e-3))
    return scaled


def _timed(row: Utterance, take: _Take, states: Indices) -> Timed:
    """From the first sound, since a listener waits for it, to just after the last."""
    sounding = np.flatnonzero(states != _QUIET)
    kept = slice(sounding[0], sounding[-1] + 1 + _LAST_PAUSE_FRAMES)
    states = states[kept]
    starts = np.flatnonzero((np.diff(states, prepend=-1) != 0) & (states % _HEAD.states == 0))
    symbols = np.full(len(starts), SYMBOLS.index(SILENCE))
    symbols[states[starts] != _QUIET] = [SYMBOLS.index(symbol) for symbol in take.symbols]
    return Timed(row, symbols, np.diff(starts, append=len(states)).astype(np.float32), take.log_mel[kept])
