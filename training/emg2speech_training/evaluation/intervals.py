"""A rate with its confidence interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from emg2speech.arrays import Floats

_RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    """With its 95% interval, by resampling whole sentences."""

    mean: float
    low: float
    high: float


def estimate(fractions: Sequence[tuple[float, float]], sentences: Sequence[str]) -> Estimate:
    """The sum of the numerators over that of the denominators. Two sayings of a sentence are not independent."""
    _, sentence = np.unique(sentences, return_inverse=True)
    tops, bottoms = (np.bincount(sentence, column) for column in zip(*fractions, strict=True))
    counted = bottoms > 0
    if not counted.any():
        return Estimate(np.nan, np.nan, np.nan)
    mean = float(tops.sum() / bottoms.sum())
    if counted.sum() == 1:
        return Estimate(mean, mean, mean)
    interval = stats.bootstrap(
        (tops[counted], bottoms[counted]), _ratio, n_resamples=_RESAMPLES, paired=True, method="percentile", rng=0
    ).confidence_interval
    return Estimate(mean, float(interval.low), float(interval.high))


def _ratio(tops: Floats, bottoms: Floats, axis: int) -> Floats:
    ratios: Floats = tops.sum(axis) / bottoms.sum(axis)
    return ratios
