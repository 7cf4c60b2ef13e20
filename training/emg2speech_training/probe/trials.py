"""Stretches of EMG in which the face does the same thing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from emg2speech.arrays import Float64
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.corpora.textgrids import SILENCE
from emg2speech_training.probe.signals import Signals

FEWEST_REPEATS = 5
_MOST_REPEATS = 40
_MOST_KINDS = 13  # As many as the paper has gestures.
_MOST_ALIGNED_ROWS = 200
_PHONE_SECONDS = 0.15  # The same for every phone, so that its length tells nothing.
_LEAD_SECONDS = 0.05  # Of the muscles, before the sound.

_Place = TypeVar("_Place")


@dataclass(frozen=True)
class Trials:
    kind: Literal["texts", "phones"]
    labels: list[str]
    covariances: Float64  # (trials, channels, channels)


def find_trials(signals: Signals, rows: Sequence[Utterance]) -> Trials | None:
    """Rows that repeat a text, or else the phones of TextGrids. None if the rows have neither."""
    return _repeated_texts(signals, rows) or _phones(signals, rows)


def _repeated_texts(signals: Signals, rows: Sequence[Utterance]) -> Trials | None:
    by_sentence = defaultdict(list)
    for row in rows:
        by_sentence[row.key].append(row)
    chosen = _commonest(by_sentence)
    if not chosen:
        return None
    covariances = signals.corpus.read_each([row for _, row in chosen], lambda row: _covariance(signals.filtered(row)))
    labels = [by_sentence[key][0].text or key for key, _ in chosen]
    return Trials("texts", labels, np.stack([*covariances.values()]))


def _phones(signals: Signals, rows: Sequence[Utterance]) -> Trials | None:
    corpus = signals.corpus
    aligned = [row for row in rows if row.alignment][:_MOST_ALIGNED_ROWS]
    width = round(_PHONE_SECONDS * signals.rate_hz)

    def covariances_in(row: Utterance) -> list[tuple[str, Float64]]:
        signal = signals.filtered(row)
        found = []
        for phone in corpus.phones(row):
            middle_seconds = (phone.start_seconds + phone.end_seconds) / 2 - _LEAD_SECONDS
            start = round(middle_seconds * signals.rate_hz) - width // 2
            if phone.label != SILENCE and 0 <= start <= len(signal) - width:
                found.append((phone.label, _covariance(signal[start : start + width])))
        return found

    by_phone = defaultdict(list)
    for found in corpus.read_each(aligned, covariances_in).values():
        for label, covariance in found:
            by_phone[label].append(covariance)
    chosen = _commonest(by_phone)
    if not chosen:
        return None
    return Trials("phones", [label for label, _ in chosen], np.stack([covariance for _, covariance in chosen]))


def _commonest(places: Mapping[str, Sequence[_Place]]) -> list[tuple[str, _Place]]:
    """Equally many of each of the commonest labels, drawn at random. Empty unless two are repeated enough."""
    repeated = [label for label, each in places.items() if len(each) >= FEWEST_REPEATS]
    labels = sorted(repeated, key=lambda label: -len(places[label]))[:_MOST_KINDS]
    if len(labels) < 2:
        return []
    count = min(len(places[labels[-1]]), _MOST_REPEATS)
    rng = np.random.default_rng(0)
    return [(label, places[label][index]) for label in labels for index in rng.permutation(len(places[label]))[:count]]


def _covariance(signal: Float64) -> Float64:
    return np.atleast_2d(np.cov(signal.T, bias=True))
