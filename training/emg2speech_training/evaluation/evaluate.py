"""Run the rows of some corpora through a bundle, and measure the result."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tqdm import tqdm

from emg2speech import Audio, mel
from emg2speech.bundles import Bundle, Manifest, Output, Stage
from emg2speech.runtime import Ngrams, Pipeline, Transcript, load_pipeline, read_pronunciations, words_of
from emg2speech_training.evaluation.judges import Judges
from emg2speech_training.evaluation.measures import Figures, Row, figures_of, p_values
from emg2speech_training.evaluation.recognition import count_errors
from emg2speech_training.evaluation.selection import Selection
from emg2speech_training.evaluation.symbols import SymbolJudge

_SHORTEST_SAMPLES = 2048


@dataclass(frozen=True)
class LanguageFit:
    """How hard the rows' texts are for a bundle's language model."""

    vocabulary: int
    perplexity: float
    unknown_share: float  # Of the texts' words. The bundle cannot say them, and the perplexity leaves them out.


@dataclass(frozen=True)
class Evaluation(Figures):
    """Its own figures pool the corpora."""

    bundle: str
    engine: str
    parameters: dict[str, int]  # For each stage.
    gigaflops_per_second: dict[str, float]
    real_time_factor: float
    corpora: dict[str, Figures]
    p_values: dict[str, float]  # Against the first bundle.
    rows: list[Row]
    language: LanguageFit | None


@dataclass
class _Run:
    """What a bundle made of one corpus."""

    rows: list[Row]
    speech: list[Audio] = field(default_factory=list)
    busy_seconds: float = 0.0
    input_seconds: float = 0.0


def follows_the_recording(manifest: Manifest) -> bool:
    """Words in a stock voice have nothing of a recording's sound or timing to compare with it."""
    return manifest.speaks and not manifest.voice


def evaluate(
    model: str, selections: Sequence[Selection], judges: Judges, first: Evaluation | None
) -> tuple[Evaluation, list[Audio]]:
    """With its speech, if it speaks. It is tested against `first`, which is another bundle's on the same rows."""
    bundle = Bundle.open(model)
    with closing(load_pipeline(model)) as pipeline, TemporaryDirectory() as cache:
        pipeline.warm_up()
        runs = [_run(bundle, pipeline, selection, Path(cache)) for selection in selections]
    for selection, run in zip(selections, runs, strict=True):
        judges.judge(run.rows, run.speech, selection.recorded if follows_the_recording(bundle.manifest) else [])

    def gigaflops(stage: Stage) -> float:
        frame_rate_hz = stage.frame_rate_hz or pipeline.preprocessing.frame_rate_hz(pipeline.input)
        return stage.operations_per_frame * frame_rate_hz / 1e9

    counted = [stage for stage in bundle.manifest.stages if stage.parameters or stage.output == "audio"]
    rows = [row for run in runs for row in run.rows]
    pooled = figures_of(rows)
    evaluation = Evaluation(
        error_rates=pooled.error_rates,
        scores=pooled.scores,
        bundle=model,
        engine=pipeline.engine.name,
        parameters={stage.name: stage.parameters for stage in counted},
        gigaflops_per_second={stage.name: gigaflops(stage) for stage in counted},
        real_time_factor=sum(run.busy_seconds for run in runs) / sum(run.input_seconds for run in runs),
        corpora={selection.name: figures_of(run.rows) for selection, run in zip(selections, runs, strict=True)},
        p_values=p_values(rows, first.rows) if first else {},
        rows=rows,
        language=_language_fit(bundle, rows),
    )
    return evaluation, [audio for run in runs for audio in run.speech]


def _run(bundle: Bundle, pipeline: Pipeline, selection: Selection, cache: Path) -> _Run:
    """Its rows have the errors that need no listening."""
    corpus = selection.corpus
    encoded = bundle.manifest.stages[0].output
    wanted: list[Output] = [encoded, "audio"] if pipeline.gives("audio") else [encoded]
    judge = SymbolJudge(bundle, corpus, cache)
    run = _Run(selection.blank_rows())
    utterances = tqdm(selection.utterances, bundle.name, leave=False, disable=None)
    for row, utterance in zip(run.rows, utterances, strict=True):
        recording = corpus.recording(utterance, pipeline.input)
        started = time.perf_counter()
        preprocessed = pipeline.preprocess(recording)
        outputs = pipeline.run(preprocessed, *wanted)
        transcript = outputs.transcript or (pipeline.words and pipeline.words.write(outputs.arrays[encoded]))
        run.busy_seconds += time.perf_counter() - started
        run.input_seconds += len(preprocessed.frames) / pipeline.preprocessing.frame_rate_hz(pipeline.input)

        row.errors = judge.errors(utterance, outputs.arrays[encoded])
        if transcript:
            _judge_text(row, transcript, corpus.rig.language, may_withhold=pipeline.says_words)
        if "audio" in wanted:
            samples = outputs.audio.samples
            # A unit model may say nothing at all.
            padded = np.pad(samples, (0, max(0, _SHORTEST_SAMPLES - len(samples))))
            run.speech.append(Audio(padded, mel.SAMPLE_RATE_HZ))
    return run


def _judge_text(row: Row, transcript: Transcript, language: str, *, may_withhold: bool) -> None:
    row.written = transcript.text
    row.confidence = transcript.confidence
    if row.text:
        counts = count_errors(row.text, transcript.text, language)
        row.errors |= {f"text_{name}": count for name, count in counts.items()}
        row.errors["text_ser"] = (int(counts["cer"][0] > 0), 1)
    if may_withhold:
        row.is_withheld = not (transcript.is_confident and transcript.text)
        row.errors["withheld"] = (int(row.is_withheld), 1)


def _language_fit(bundle: Bundle, rows: Sequence[Row]) -> LanguageFit | None:
    lexicon = bundle.manifest.lexicon
    if not lexicon:
        return None
    known = {word.casefold(): word for word in read_pronunciations(bundle.folder / lexicon.words)}
    sentences = [[known.get(word, "") for word in words_of(row.text)] for row in rows]
    words = [word for sentence in sentences for word in sentence]
    perplexity = Ngrams.read(bundle.folder / lexicon.language_model).perplexity(sentences)
    return LanguageFit(len(known), perplexity, words.count("") / max(len(words), 1))
