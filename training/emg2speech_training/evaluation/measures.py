"""What is measured of each row, and what the rows come to."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from emg2speech_training.evaluation.intervals import Estimate, Fraction, estimate, paired_p_value

_ERROR_LABELS = {
    "cer": "Character errors",
    "wer": "Word errors",
    "text_cer": "Character errors in its text",
    "text_wer": "Word errors in its text",
    "text_ser": "Sentences wrong in its text",
    "withheld": "Sentences too unsure to speak",
    "uer": "Unit errors",
    "per": "Phone errors",
}
_SCORE_LABELS = {
    "stoi": "STOI",
    "pesq": "PESQ",
    "lsd": "LSD",
    "mcd": "MCD (dB)",
    "si_sdr": "SI-SDR (dB)",
    "nisqa": "NISQA-MOS",
}
_CONDITIONS = ("unaligned", "aligned", "floor", "spoken", "recorded")
_BASELINES = ("floor", "recorded")  # They put a score in scale, and are no result to test.


@dataclass
class Row:
    corpus: str
    emg: str
    text: str
    sentence: str  # Rows that share this say the same thing.
    heard: str | None = None  # By the recogniser, in its speech.
    written: str | None = None  # By the bundle itself.
    confidence: float | None = None
    is_withheld: bool = False  # A word model was too unsure to speak.
    looped: bool = False  # The recogniser ran on far past the text, so its errors are capped.
    errors: dict[str, tuple[int, int]] = field(default_factory=dict)
    # For each condition. The floor is the aligned score of the model's speech for another sentence.
    scores: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Figures:
    error_rates: dict[str, Estimate]
    scores: dict[str, dict[str, Estimate]]  # For each condition.


@dataclass(frozen=True)
class Measure:
    """An error rate, or a score under one condition."""

    name: str
    condition: str = ""

    @property
    def key(self) -> str:
        return f"{self.name}_{self.condition}" if self.condition else self.name

    @property
    def label(self) -> str:
        return f"{_SCORE_LABELS[self.name]}, {self.condition}" if self.condition else f"{_ERROR_LABELS[self.name]} (%)"

    @property
    def is_baseline(self) -> bool:
        return self.condition in _BASELINES

    def is_in(self, row: Row) -> bool:
        return self.name in (row.scores.get(self.condition, {}) if self.condition else row.errors)

    def fraction(self, row: Row) -> Fraction:
        """(0, 0) if the row has no value."""
        if not self.condition:
            return row.errors.get(self.name, (0, 0))
        value = row.scores.get(self.condition, {}).get(self.name, math.nan)
        return (0, 0) if math.isnan(value) else (value, 1)

    def figure(self, figures: Figures) -> Estimate | None:
        return (figures.scores.get(self.condition, {}) if self.condition else figures.error_rates).get(self.name)


def measures_in(rows: Sequence[Row]) -> list[Measure]:
    """In the order of a report."""
    rates = [Measure(name) for name in _ERROR_LABELS]
    scores = [Measure(name, condition) for name in _SCORE_LABELS for condition in _CONDITIONS]
    return [measure for measure in rates + scores if any(map(measure.is_in, rows))]


def figures_of(rows: Sequence[Row]) -> Figures:
    sentences = [row.sentence for row in rows]
    found: dict[str, dict[str, Estimate]] = defaultdict(dict)
    for measure in measures_in(rows):
        found[measure.condition][measure.name] = estimate([*map(measure.fraction, rows)], sentences)
    error_rates = found.pop("", {})
    return Figures(error_rates, dict(found))


def p_values(rows: Sequence[Row], others: Sequence[Row]) -> dict[str, float]:
    """For each measure that two bundles both have. The rows are the same utterances, in the same order."""
    sentences = [row.sentence for row in rows]
    theirs = measures_in(others)
    return {
        measure.key: paired_p_value([*map(measure.fraction, rows)], [*map(measure.fraction, others)], sentences)
        for measure in measures_in(rows)
        if measure in theirs and not measure.is_baseline
    }
