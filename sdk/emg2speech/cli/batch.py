"""Speak or transcribe many files, so that one bad recording neither stops the rest nor goes unreported."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from emg2speech.cli.default_model import model_for
from emg2speech.cli.jobs import Job
from emg2speech.cli.pipes import PIPE, read_path, write_to_pipe
from emg2speech.command import one_line
from emg2speech.errors import Emg2SpeechError
from emg2speech.recognizer import Recognizer
from emg2speech.recordings import InputOptions
from emg2speech.runtime import Pipeline, Word, load_pipeline

_BRIEF_BYTES = 3_000_000  # About a minute and a half of eight channels at 1000 Hz, in 32 bits.


@dataclass(frozen=True, kw_only=True)
class Spoken:
    """As `--json` prints it."""

    input: str
    output: str | None = None
    seconds: float | None = None
    model: str | None = None
    engine: str | None = None
    warnings: tuple[str, ...] = ()
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Written:
    input: str
    text: str | None = None
    confidence: float | None = None
    is_confident: bool | None = None
    words: tuple[Word, ...] = ()
    alternatives: tuple[str, ...] = ()
    error: str | None = None


def speak(
    jobs: Sequence[Job],
    model: str | None,
    *,
    engine: str,
    threads: int | None,
    options: InputOptions,
    rate_hz: int | None,
) -> Iterator[Spoken]:
    by_model: dict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        try:
            by_model[model or model_for(None if job.source == PIPE else job.source)].append(job)
        except Emg2SpeechError as error:
            yield Spoken(input=str(job.source), error=one_line(error))
    for name, its_jobs in by_model.items():
        size = sum(job.source.stat().st_size for job in its_jobs if job.source.is_file())
        with closing(load_pipeline(name, engine=engine, threads=threads, brief=size < _BRIEF_BYTES)) as pipeline:
            pipeline.require("audio")
            yield from pipeline.map_recordings(partial(_speak_one, pipeline, options, rate_hz), its_jobs)


def _speak_one(pipeline: Pipeline, options: InputOptions, rate_hz: int | None, job: Job) -> Spoken:
    try:
        if job.plot:
            from emg2speech.cli.plot import speak_and_plot

            audio = speak_and_plot(job.plot, read_path(job.source, options), pipeline)
        else:
            audio = pipeline.run(pipeline.preprocess(read_path(job.source, options)), "audio").audio
        audio = audio.resampled(rate_hz or audio.sample_rate)
        if job.target == PIPE:
            write_to_pipe(audio.encoded("WAV"))
        else:
            audio.save(job.target)
    except Emg2SpeechError as error:
        return Spoken(input=str(job.source), error=one_line(error))
    return Spoken(
        input=str(job.source),
        output=str(job.target),
        seconds=audio.duration_seconds,
        model=pipeline.name,
        engine=pipeline.engine.name,
        warnings=audio.warnings,
    )


def transcripts(
    sources: Sequence[Path], model: str | None, *, engine: str, threads: int | None, options: InputOptions
) -> Iterator[Written]:
    pipeline = load_pipeline(model or model_for(None, for_text=True), engine=engine, threads=threads, until="scores")
    with Recognizer.from_pipeline(pipeline) as recognizer:

        def one(source: Path) -> Written:
            try:
                return Written(input=str(source), **vars(recognizer.recognize(read_path(source, options))))
            except Emg2SpeechError as error:
                return Written(input=str(source), error=one_line(error))

        yield from pipeline.map_recordings(one, sources)
