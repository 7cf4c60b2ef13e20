"""What a figure would be if the EMG had nothing to do with what is said."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from emg2speech.arrays import Floats, Indices

_SHUFFLES = 1999


@dataclass(frozen=True)
class AgainstChance:
    value: float
    chance: float  # The mean over the shuffles.
    p_value: float

    @classmethod
    def of(cls, value: float, shuffled: Floats) -> "AgainstChance":
        """Higher is better."""
        as_high = np.count_nonzero(shuffled >= value - 1e-9)
        return cls(float(value), float(shuffled.mean()), float((as_high + 1) / (len(shuffled) + 1)))


def shuffles(count: int) -> Iterator[Indices]:
    rng = np.random.default_rng(0)
    return (rng.permutation(count) for _ in range(_SHUFFLES))
