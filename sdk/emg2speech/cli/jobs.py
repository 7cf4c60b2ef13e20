"""Which files a command reads, and where the speech of each goes."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import soundfile

from emg2speech.audio import FORMATS, audio_format
from emg2speech.cli.pipes import PIPE
from emg2speech.errors import OutputError, RecordingError
from emg2speech.recordings import READERS
from emg2speech.storage import refuse_foreign

_BESIDE_RECORDINGS = re.compile(r"\..*|.*utterances\.csv|.*_(channels|electrodes|events)\.tsv|\d+_button\.npy")
_PROSE_BYTES = 65_536


@dataclass(frozen=True)
class Job:
    source: Path
    target: Path
    plot: Path | None = None


def plan(
    given: Sequence[Path], output: str, file_format: str | None, plot: Path | None, *, overwrite: bool
) -> list[Job]:
    """`output` is a file for one recording, and a folder for several, for a folder, or if it ends in a slash."""
    sources = recordings_in(given)
    target = Path(output)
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
    check_outputs(jobs, overwrite=overwrite)
    return jobs


def check_outputs(jobs: Sequence[Job], *, overwrite: bool) -> None:
    """Raise if an output would destroy a recording, another output or, unless `overwrite`, a file of the user's."""
    _refuse_collisions(jobs)
    if overwrite:
        return
    for job in jobs:
        if job.target != PIPE:
            refuse_foreign(job.target)
        if job.plot:
            refuse_foreign(job.plot)


def recordings_in(given: Sequence[Path]) -> list[Path]:
    return [file for path in given for file in _recordings_in(path)]


def _recordings_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(filter(_is_recording, path.iterdir()))
    if not found:
        raise RecordingError(f"{path} holds no recording. Their names end in: {', '.join(READERS)}.")
    return found


def _is_recording(path: Path) -> bool:
    """Not a hidden file, a corpus's table, a BIDS sidecar, the button of Gaddy's rig, notes or speech."""
    ending = path.suffix.lower()
    if ending not in READERS or _BESIDE_RECORDINGS.fullmatch(path.name) or path.is_dir():
        return False
    try:
        if ending == ".txt":
            return not _is_prose(path)
        return ending != ".wav" or soundfile.info(path).channels > 1
    except (OSError, soundfile.SoundFileError):
        return True  # To be reported.


def _is_prose(path: Path) -> bool:
    """No table of samples is without a digit."""
    with path.open("rb") as file:
        start = file.read(_PROSE_BYTES)
    return bool(start.strip()) and not re.search(rb"\d", start)


def _refuse_collisions(jobs: Sequence[Job]) -> None:
    # Many file systems ignore case.
    inputs = {str(job.source.resolve()).casefold() for job in jobs if job.source != PIPE}
    taken: dict[str, Job] = {}
    for job in jobs:
        key = str(job.target.resolve()).casefold()
        if key in inputs:
            raise OutputError(f"{job.target} is one of the recordings, and would be overwritten. Name another output.")
        first = taken.setdefault(key, job)
        if first is not job:
            raise OutputError(f"{first.source} and {job.source} would both become {job.target}. Use two folders.")
