"""Run a corpus's rows through each bundle, and measure the result."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tqdm import tqdm

from emg2speech import Audio, mel
from emg2speech.backends.choice import load_pipeline
from emg2speech.bundle import Bundle
from emg2speech.conditioning import model_input
from emg2speech_engines.graph import usable_cores
from emg2speech_training.corpus import Corpus, Utterance
from emg2speech_training.evaluation import metrics
from emg2speech_training.evaluation.recognition import Listener, count_errors
from emg2speech_training.evaluation.symbols import SymbolJudge

CONDITIONS = ("unaligned", "aligned", "floor")
_RESAMPLES = 2000
_SHORTEST_SAMPLES = 2048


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
    heard: str | None = None  # By the recogniser, in its speech.
    written: str | None = None  # By the bundle itself.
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
    """A silent row's is that of its voiced twin. A corpus of text alone has none."""
    if not any(row.audio for row in corpus.utterances):
        return []
    speech = corpus.read_each(rows, lambda row: corpus.speech(corpus.voiced_twin(row)))
    return [Audio(speech[row], mel.SAMPLE_RATE_HZ).resampled(metrics.RATE_HZ) for row in rows]


def evaluate(
    model: str, corpus: Corpus, utterances: Sequence[Utterance], targets: Sequence[Audio], listener: Listener | None
) -> tuple[Evaluation, list[Audio]]:
    """With its speech, if it speaks."""
    bundle, pipeline = Bundle.open(model), load_pipeline(model, "auto", usable_cores())
    stages, speaks, write = bundle.manifest.stages, pipeline.gives("audio"), pipeline.writer()
    rows, keys, speech = [Row(row.emg, row.text) for row in utterances], [row.key for row in utterances], []
    busy_seconds = input_seconds = 0.0
    with closing(pipeline), TemporaryDirectory() as cache:
        judge, spec, steps = SymbolJudge(bundle, corpus, Path(cache)), pipeline.input, pipeline.preprocessing
        pipeline.warm_up()
        for row, utterance in zip(rows, tqdm(utterances, model, leave=False, disable=None), strict=True):
            recording, started = corpus.recording(utterance, spec), time.perf_counter()
            frames = model_input(recording, spec, steps, model=model)
            encoded = pipeline.run(frames, stages[0].output)
            samples = pipeline.run(encoded, "audio", after=stages[0].output).ravel() if speaks else None
            row.written = write and write(encoded)
            busy_seconds += time.perf_counter() - started
            input_seconds += len(frames) / steps.frame_rate_hz(spec)
            row.errors = judge.errors(utterance, encoded)
            if row.written is not None and row.text:
                counts = count_errors(row.text, row.written, corpus.rig.language)
                row.errors |= {f"text_{name}": count for name, count in counts.items()}
            if samples is not None:
                # A unit model may say nothing at all.
                padded = np.pad(samples, (0, max(0, _SHORTEST_SAMPLES - len(samples))))
                speech.append(Audio(padded, mel.SAMPLE_RATE_HZ).resampled(metrics.RATE_HZ))
    for index, row in enumerate(tqdm(rows if speaks else [], "Listening", leave=False, disable=None)):
        if targets:
            others = (other for other in (*range(index, len(rows)), *range(index)) if keys[other] != keys[index])
            row.scores = _scores(speech[index], targets[index], next((speech[other] for other in others), None))
        if listener and row.text:
            row.heard = listener.transcribe(speech[index].samples)
            row.errors |= listener.errors(row.text, row.heard)

    def mean(condition: str, name: str) -> Estimate:
        values = [row.scores[condition][name] for row in rows]
        return estimate([(0, 0) if np.isnan(value) else (value, 1) for value in values], keys)

    counted = [stage for stage in stages if stage.parameters or stage.output == "audio"]
    evaluation = Evaluation(
        model,
        pipeline.engine.name,
        {stage.name: stage.parameters for stage in counted},
        {s.name: s.operations_per_frame * (s.frame_rate_hz or steps.frame_rate_hz(spec)) / 1e9 for s in counted},
        busy_seconds / input_seconds,
        {
            n: estimate([row.errors.get(n, (0, 0)) for row in rows], keys)
            for n in sorted({n for r in rows for n in r.errors})
        },
        {condition: {name: mean(condition, name) for name in metrics.NAMES} for condition in rows[0].scores},
        rows,
    )
    return evaluation, speech


def _scores(own: Audio, target: Audio, unrelated: Audio | None) -> dict[str, dict[str, float]]:
    versions = {"unaligned": own.samples}
    for condition, audio in (("aligned", own), ("floor", unrelated)):
        if audio:
            versions[condition] = metrics.post_vocoder_alignment(audio.samples, target.samples)
    return {condition: metrics.scores(samples, target.samples) for condition, samples in versions.items()}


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
