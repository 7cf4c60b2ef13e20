"""Read a stranger's file without trusting the libraries that read it."""

import faulthandler
from dataclasses import replace
from pathlib import Path
from typing import IO

from emg2speech.errors import RecordingError
from emg2speech.recordings.formats.open_files import as_path
from emg2speech.recordings.limits import Ceiling, at_most, ceiling
from emg2speech.recordings.recording import Recording
from emg2speech.recordings.selection import InputOptions
from emg2speech_engines import child
from emg2speech_engines.graph import GraphError

# Python and NumPy read these. The other formats' libraries may crash or hang on a damaged file.
_SAFE_ENDINGS = (".npy", ".npz", ".csv", ".tsv", ".txt", ".emt")
_LONGEST_SECONDS = 60


def read_untrusted(file: IO[bytes], options: InputOptions) -> Recording:
    # The copy is made here, since a child that crashes could not remove its own.
    with as_path(file) as (copy, name):
        if copy.suffix in _SAFE_ENDINGS:
            return replace(Recording.load(copy, **options), name=name)
        try:
            result = child.call(_read_in_child, copy, options, ceiling())
        except GraphError as error:
            raise RecordingError(f"{name} is damaged: its reader crashed, or did not finish. Save it again.") from error
        if isinstance(result, RecordingError):
            raise result
        return replace(result, name=name)


def _read_in_child(path: Path, options: InputOptions, lower: Ceiling) -> Recording | RecordingError:
    faulthandler.dump_traceback_later(_LONGEST_SECONDS, exit=True)
    try:
        with at_most(lower):
            return Recording.load(path, **options)
    except RecordingError as error:
        return error
