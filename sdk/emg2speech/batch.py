"""Speak or transcribe many files, so that one bad recording neither stops the rest nor goes unreported."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import soundfile

from emg2speech.audio import FORMATS, audio_format
from emg2speech.backends.choice import load_pipeline
from emg2speech.command import one_line
from emg2speech.errors import Emg2SpeechError, OutputError, RecordingError
from emg2speech.formats.reading import READERS
from emg2speech.model_choice import model_for
from emg2speech.parallel import map_in_order
from emg2speech.pipes import PIPE, load, write_to_pipe
from emg2speech.recognizer import Recognizer
from emg2speech.recording import InputOptions
from emg2speech.synthesizer import Synthesizer
from emg2speech_engines.graph import usable_cores

_BRIEF_BYTES = 3_000_000  # About a minute and a half of eight channels at 1000 Hz, in 32 bits.


@dataclass(frozen=True)
class Job:
    source: Path
    target: Path
    plot: Path | None = None


@dataclass(frozen=True, kw_only=True)
class Result:
    """As `--json` prints it."""

    input: str
    output: str | None = None
    seconds: float | None = None
    model: str | None = None
    engine: str | None = None
    warnings: tuple[str, ...] = ()
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Transcript:
    input: str
    text: str | None = None
    error: str | None = None


def plan(given: Sequence[Path], output: str, file_format: str | None, plot: Path | None) -> list[Job]:
    """`output` is a file for one recording, and a folder for several, for a folder, or if it ends in a slash."""
    sources, target = recordings_in(given), Path(output)
    is_folder = target.is_dir() or output.endswith(("/", os.sep))
    if len(sources) > 1 and (plot or PIPE in (target, *sources)):
        raise OutputError(f"--plot and - take one recording, but there are {len(sources)}.")
    if len(given) == 1 and not given[0].is_dir() and not is_folder:
        if (file_format or "").upper() not in ("", "WAV" if target == PIPE else audio_format(target)):
            raise OutputError(f"--format {file_format} contradicts -o {output}. Drop one of them.")
        jobs = [Job(sources[0], target, plot)]
    elif not is_folder and (target.suffix.lower() in FORMATS or target.exists() or target == PIPE):
        raise OutputError(f"These recordings need a folder, but {output} names one file.")
    else:
        jobs = [
            Job(source, target / f"{source.stem}.{file_format or 'wav'}", plot) for source in dict.fromkeys(sources)
        ]
    _refuse_collisions(jobs)
    return jobs


def recordings_in(given: Sequence[Path]) -> list[Path]:
    return [file for path in given for file in _recordings_in(path)]


def _recordings_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (found := sorted(filter(_is_recording, path.iterdir()))):
        raise RecordingError(f"{path} holds no recording. Their names end in: {', '.join(READERS)}.")
    return found


def _is_recording(path: Path) -> bool:
    """Not a corpus's table, a BIDS sidecar, or speech."""
    tables = ("utterances.csv", "_channels.tsv", "_electrodes.tsv", "_events.tsv")
    if path.suffix.lower() not in READERS or path.name.startswith(".") or path.name.endswith(tables) or path.is_dir():
        return False
    try:
        return path.suffix.lower() != ".wav" or soundfile.info(path).channels > 1
    except soundfile.SoundFileError:
        return True  # To be reported.


def _refuse_collisions(jobs: Sequence[Job]) -> None:
    # Many file systems ignore case.
    inputs = {str(job.source.resolve()).casefold() for job in jobs if job.source != PIPE}
    taken: dict[str, Job] = {}
    for job in jobs:
        if (key := str(job.target.resolve()).casefold()) in inputs:
            raise OutputError(f"{job.target} is one of the recordings, and would be overwritten. Name another output.")
        if (first := taken.setdefault(key, job)) is not job:
            raise OutputError(f"{first.source} and {job.source} would both become {job.target}. Use two folders.")


def speak(
    jobs: Sequence[Job],
    model: str | None,
    *,
    engine: str,
    threads: int | None,
    options: InputOptions,
    rate_hz: int | None,
) -> Iterator[Result]:
    # Each result carries its recording's warnings, so the log need not repeat them.
    logging.getLogger("emg2speech.recordings").addHandler(logging.NullHandler())
    threads = threads or usable_cores()
    by_model: dict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        try:
            by_model[model or model_for(None if job.source == PIPE else job.source)].append(job)
        except Emg2SpeechError as error:
            yield Result(input=str(job.source), error=one_line(error))
    for name, its_jobs in by_model.items():
        size = sum(job.source.stat().st_size for job in its_jobs if job.source.is_file())
        pipeline = load_pipeline(name, engine, threads, brief=size < _BRIEF_BYTES)
        with Synthesizer(pipeline, threads=threads) as synth, ThreadPoolExecutor(synth.recordings_at_once) as pool:
            yield from map_in_order(
                partial(_speak_one, synth, options, rate_hz), its_jobs, pool, synth.recordings_at_once
            )


def _speak_one(synth: Synthesizer, options: InputOptions, rate_hz: int | None, job: Job) -> Result:
    try:
        audio = None
        if job.plot:
            from emg2speech.plot import save_plot

            audio = save_plot(job.plot, load(job.source, options), synth)
        audio = audio or synth.synthesize(load(job.source, options))
        audio = audio.resampled(rate_hz or audio.sample_rate)
        if job.target == PIPE:
            write_to_pipe(audio.encoded("WAV"))
        else:
            audio.save(job.target)
    except Emg2SpeechError as error:
        return Result(input=str(job.source), error=one_line(error))
    return Result(
        input=str(job.source),
        output=str(job.target),
        seconds=audio.duration_seconds,
        model=synth.name,
        engine=synth.engine.name,
        warnings=audio.warnings,
    )


def transcribe(
    sources: Sequence[Path], model: str | None, *, engine: str, threads: int | None, options: InputOptions
) -> Iterator[Transcript]:
    with Recognizer(model or model_for(None), engine=engine, threads=threads) as recognizer:

        def one(source: Path) -> Transcript:
            try:
                return Transcript(input=str(source), text=recognizer.transcribe(load(source, options)))
            except Emg2SpeechError as error:
                return Transcript(input=str(source), error=one_line(error))

        with ThreadPoolExecutor(recognizer.recordings_at_once) as pool:
            yield from map_in_order(one, sources, pool, recognizer.recordings_at_once)
