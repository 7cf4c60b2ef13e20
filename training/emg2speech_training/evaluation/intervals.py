"""A rate's confidence interval, and whether two rates differ. Two sayings of a sentence are never independent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from emg2speech.arrays import Floats

Fraction = tuple[float, float]  # A row's errors and its length, or its score and 1.

_RESAMPLES = 2000
_TIED_DIGITS = 9  # Rounding must not rank two equal differences apart.


@dataclass(frozen=True)
class Estimate:
    """With its 95% interval, by resampling whole sentences."""

    mean: float
    low: float
    high: float


def estimate(fractions: Sequence[Fraction], sentences: Sequence[str]) -> Estimate:
    """The sum of the numerators over that of the denominators."""
    tops, bottoms = _by_sentence(np.array(fractions, float), sentences)
    if not len(tops):
        return Estimate(np.nan, np.nan, np.nan)
    mean = float(tops.sum() / bottoms.sum())
    if len(tops) == 1:
        return Estimate(mean, mean, mean)
    interval = stats.bootstrap(
        (tops, bottoms), _ratio, n_resamples=_RESAMPLES, paired=True, method="percentile", rng=0
    ).confidence_interval
    return Estimate(mean, float(interval.low), float(interval.high))


def paired_p_value(ours: Sequence[Fraction], theirs: Sequence[Fraction], sentences: Sequence[str]) -> float:
    """Wilcoxon's two-sided signed-rank test, on one difference for each sentence. NaN if no row has both values."""
    pair = np.array([ours, theirs], float)
    pair[:, (pair[:, :, 1] == 0).any(axis=0)] = 0
    first, second = (np.divide(*_by_sentence(fractions, sentences)) for fractions in pair)
    if not len(first):
        return np.nan
    differences = np.round(first - second, _TIED_DIGITS)
    # The test drops ties anyway. Given them, SciPy would approximate where few sentences differ.
    differing = differences[differences != 0]
    return float(stats.wilcoxon(differing).pvalue) if len(differing) > 1 else 1.0


def _by_sentence(fractions: Floats, sentences: Sequence[str]) -> tuple[Floats, Floats]:
    """The sums of numerators and of denominators, for each sentence that has a value."""
    _, sentence = np.unique(sentences, return_inverse=True)
    tops = np.bincount(sentence, fractions[:, 0]).astype(float)
    bottoms = np.bincount(sentence, fractions[:, 1]).astype(float)
    return tops[bottoms > 0], bottoms[bottoms > 0]


def _ratio(tops: Floats, bottoms: Floats, axis: int) -> Floats:
    ratios: Floats = tops.sum(axis) / bottoms.sum(axis)
    return ratios
