"""Every number of the search that depends on the network. They were fitted on validation rows: see docs/results.md.

A bundle stores those that it needs, or has them in its graph, so a change here leaves stored bundles as they are.
"""

import math
from dataclasses import dataclass, replace

from emg2speech.bundles import Confidence, Head, WidePass

RESCORING_WEIGHT = 0.5
RESCORED_SENTENCES = 50
RESCORING_LEEWAY = 3  # It widens the margin, since a rescorer gains only from sentences that the search has kept.
RESCORING_BIAS = 0.5  # For the confidence. The wider search finds more rivals, yet more words are right.
_WIDE_PASS = WidePass(margin=14, most_states=3000)


@dataclass(frozen=True, kw_only=True)
class Tuning:
    weight: float = 9.0  # Of the language model.
    # The model blurs what it is unsure of, so short phones score badly. Unless phones earn a bonus, words lose them.
    phone_cost: float = -1.3
    word_cost: float = 2.5
    flattening: float = 0.0  # Of the general model's word frequencies.
    margin: float  # Of the search for many sentences. It is as wide as the delay allows.
    wide_pass: WidePass | None = _WIDE_PASS
    confidence: Confidence
    min_confidence: float = 0.5
    is_large: bool = False  # Whether it is for over 500 words.

    def suited_to(self, head: Head) -> "Tuning":
        """The scores of a head that is not paired spread less, so it has a fit of its own."""
        if head.paired:
            return self
        return replace(
            self,
            weight=6.0,
            phone_cost=-1.4,
            word_cost=1.5 if self.is_large else 2.5,
            confidence=Confidence(bias=-10.2, agreement=13.8, misfit=-2.1),
            min_confidence=0.8 if self.is_large else 0.5,
        )


_FEW = Tuning(flattening=0.7, margin=11, confidence=Confidence(bias=0.2, agreement=7.5, misfit=-3.0))
# Among more words, a wrong one is likelier to fit, and the narrower search finds fewer of its rivals.
_MANY = Tuning(
    weight=7.6,
    phone_cost=-1.9,
    flattening=0.4,
    margin=9,
    confidence=Confidence(bias=-1.4, agreement=5.0, misfit=-1.6),
    min_confidence=0.7,
    is_large=True,
)
# Up to so many words. The second was not fitted, and lies between its neighbours.
BY_SIZE = {
    100: _FEW,
    500: replace(_MANY, weight=8.5, phone_cost=-1.6, flattening=0.7, margin=10, min_confidence=0.5, is_large=False),
    5000: _MANY,
    math.inf: replace(_MANY, flattening=0, margin=8, confidence=Confidence(bias=-2.2, agreement=5.0, misfit=-1.6)),
}
PHRASES = Tuning(margin=30, wide_pass=None, confidence=Confidence(bias=-9.1, agreement=16.0, misfit=-2.0))


def tuning_for(words: int) -> Tuning:
    return next(tuning for most, tuning in BY_SIZE.items() if words <= most)
