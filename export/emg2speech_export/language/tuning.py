"""Every number of the search that depends on the network. They were fitted on validation rows: see docs/results.md.

A bundle stores those that it needs, or has them in its graph, so a change here leaves stored bundles as they are.
"""

import math
from dataclasses import dataclass

from emg2speech.bundles import Confidence, WidePass

CONFIDENCE = Confidence(bias=-10.2, agreement=13.8, misfit=-2.1)
RESCORING_WEIGHT = 0.5
RESCORED_SENTENCES = 50
RESCORING_LEEWAY = 3  # It widens the margin, since a rescorer gains only from sentences that the search has kept.
_WIDE_PASS = WidePass(margin=14, most_states=3000)


@dataclass(frozen=True, kw_only=True)
class Tuning:
    weight: float = 6.0  # Of the language model.
    # The model blurs what it is unsure of, so short phones score badly. Unless phones earn a bonus, words lose them.
    phone_cost: float = -1.4
    word_cost: float = 2.5
    flattening: float = 0.0  # Of the general model's word frequencies.
    margin: float  # Of the search for many sentences. It is as wide as the delay allows.
    wide_pass: WidePass | None = _WIDE_PASS
    min_confidence: float = 0.5


# Up to so many words. Among more words, each costs more already, and a wrong one is likelier to fit.
BY_SIZE = {
    100: Tuning(flattening=0.7, margin=11),
    500: Tuning(flattening=0.7, margin=10),
    5000: Tuning(word_cost=1.5, flattening=0.4, margin=9, min_confidence=0.8),
    math.inf: Tuning(word_cost=1.5, margin=8, min_confidence=0.8),
}
PHRASES = Tuning(margin=30, wide_pass=None)


def tuning_for(words: int) -> Tuning:
    return next(tuning for most, tuning in BY_SIZE.items() if words <= most)
