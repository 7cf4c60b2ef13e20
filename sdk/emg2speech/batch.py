"""Speak files to files, so that one bad recording neither stops the rest nor goes unreported."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from emg2speech.audio import FORMATS, audio_format
from emg2speech.errors import Emg2SpeechError, OutputError
from emg2speech.model_choice import model_for
from emg2speech.parallel import map_in_order
from emg2speech.synthesizer import InputOptions, Synthesizer


@dataclass(frozen=True)
class Job:
    source: Path
    target: Path


@dataclass(frozen=True)
class Spoken:
    job: Job
    model: str
    engine: str
    seconds: float


def plan(sources: Sequence[Path], output: str, file_format: str | None) -> list[Job]:
    """`output` is a file for one recording, and a folder for several or if it ends in a slash."""
    target = Path(output)
    is_folder = target.is_dir() or output.endswith(("/", os.sep))
    if len(sources) == 1 and not is_folder:
        if audio_format(target).lower() != (file_format or target.suffix[1:].lower()):
            raise OutputError(f"--format {file_format} contradicts the name {output}. Drop one of them.")
        return [Job(sources[0], target)]
    if not is_folder and (target.suffix.lower() in FORMATS or target.exists()):
        raise OutputError(f"{len(sources)} recordings need a folder, but {output} names one file.")
    jobs: dict[str, Job] = {}
    for source in sources:
        job = Job(source, target / f"{source.stem}.{file_format or 'wav'}")
        # Many file systems ignore case.
        if (first := jobs.setdefault(job.target.name.casefold(), job)) != job:
            raise OutputError(f"{first.source} and {source} would both become {job.target}. Use two folders.")
    return list(jobs.values())


def speak(
    jobs: Sequence[Job], model: str | None, *, engine: str, threads: int | None, options: InputOptions
) -> Iterator[Spoken | Emg2SpeechError]:
    by_model: dict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        try:
            by_model[model or model_for(job.source)].append(job)
        except Emg2SpeechError as error:
            yield error
    for name, its_jobs in by_model.items():
        with (
            Synthesizer(name, engine=engine, threads=threads) as synth,
            ThreadPoolExecutor(synth.threads) as pool,
        ):
            yield from map_in_order(partial(_speak_one, synth, options), its_jobs, pool, synth.threads)


def _speak_one(synth: Synthesizer, options: InputOptions, job: Job) -> Spoken | Emg2SpeechError:
    try:
        audio = synth.synthesize(job.source, **options)
        audio.save(job.target)
    except Emg2SpeechError as error:
        return error
    return Spoken(job, synth.name, synth.engine.name, audio.duration_seconds)
