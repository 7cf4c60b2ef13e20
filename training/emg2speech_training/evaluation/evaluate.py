"""Speak a corpus's rows with each bundle, and measure the result."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from tqdm import tqdm

from emg2speech import Audio, Synthesizer, mel
from emg2speech.bundle import Bundle
from emg2speech.recording import Recording
from emg2speech_training.corpus import Corpus, Utterance
from emg2speech_training.evaluation import metrics
from emg2speech_training.evaluation.recognition import Listener

CONDITIONS = ("unaligned", "aligned", "floor")
_RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    """With its 95% interval, by resampling whole sentences."""

    mean: float
    low: float
    high: float


@dataclass
class Row:
    emg: str
    text: str
    heard: str | None = None
    errors: dict[str, tuple[int, int]] = field(default_factory=dict)
    # For each condition. The floor is the aligned score of the model's speech for another sentence.
    scores: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Evaluation:
    bundle: str
    engine: str
    parameters: dict[str, int]  # For each stage.
    gigaflops_per_second: dict[str, float]
    real_time_factor: float
    error_rates: dict[str, Estimate]
    scores: dict[str, dict[str, Estimate]]
    rows: list[Row]


def recorded_speech(corpus: Corpus, rows: Sequence[Utterance]) -> list[Audio]:
    """A silent row's is that of its voiced twin."""
    speech = corpus.read_each(rows, lambda row: corpus.speech(corpus.voiced_twin(row)))
    return [Audio(speech[row], mel.SAMPLE_RATE_HZ).resampled(metrics.RATE_HZ) for row in rows]


def evaluate(
    model: str, corpus: Corpus, utterances: Sequence[Utterance], targets: Sequence[Audio], listener: Listener | None
) -> tuple[Evaluation, list[Audio]]:
    with Synthesizer(model) as synth:
        synth.warm_up()
        recordings = (corpus.recording(row, synth.input) for row in utterances)
        spoken, seconds = zip(*(_timed(synth.synthesize, recording) for recording in recordings), strict=True)
    speech = [audio.resampled(metrics.RATE_HZ) for audio in spoken]
    rows, keys = [Row(row.emg, row.text) for row in utterances], [row.key for row in utterances]
    for index, row in enumerate(tqdm(rows, model, unit="utterance", leave=False, disable=None)):
        own, target = speech[index].samples, targets[index].samples
        others = (other for other in (*range(index, len(rows)), *range(index)) if keys[other] != keys[index])
        row.scores["unaligned"] = metrics.scores(own, target)
        row.scores["aligned"] = metrics.scores(metrics.post_vocoder_alignment(own, target), target)
        if (other := next(others, None)) is not None:
            row.scores["floor"] = metrics.scores(metrics.post_vocoder_alignment(speech[other].samples, target), target)
        if listener and row.text:
            row.heard = listener.transcribe(own)
            row.errors = listener.errors(row.text, row.heard)

    def mean(condition: str, name: str) -> Estimate:
        values = [row.scores[condition][name] for row in rows]
        return estimate([(0, 0) if np.isnan(value) else (value, 1) for value in values], keys)

    stages = Bundle.open(model).manifest.stages
    evaluation = Evaluation(
        model,
        synth.engine.name,
        {stage.name: stage.parameters for stage in stages},
        {stage.name: stage.operations_per_frame * mel.FRAME_RATE_HZ / 1e9 for stage in stages},
        sum(seconds) / sum(audio.duration_seconds for audio in speech),
        {
            n: estimate([row.errors.get(n, (0, 0)) for row in rows], keys)
            for n in sorted({n for r in rows for n in r.errors})
        },
        {condition: {name: mean(condition, name) for name in metrics.NAMES} for condition in rows[0].scores},
        rows,
    )
    return evaluation, speech


def estimate(fractions: Sequence[tuple[float, float]], sentences: Sequence[str]) -> Estimate:
    """The sum of the numerators over that of the denominators. Two sayings of a sentence are not independent."""
    _, cluster = np.unique(sentences, return_inverse=True)
    totals = np.stack([np.bincount(cluster, column) for column in zip(*fractions, strict=True)], axis=1)
    draws = (
        np.random.default_rng(0).multinomial(len(totals), np.full(len(totals), 1 / len(totals)), _RESAMPLES) @ totals
    )
    if not totals[:, 1].any():
        return Estimate(np.nan, np.nan, np.nan)
    low, high = np.percentile([top / bottom for top, bottom in draws if bottom], [2.5, 97.5])
    return Estimate(float(totals[:, 0].sum() / totals[:, 1].sum()), float(low), float(high))


def _timed(speak: Callable[[Recording], Audio], recording: Recording) -> tuple[Audio, float]:
    started = time.perf_counter()
    return speak(recording), time.perf_counter() - started
