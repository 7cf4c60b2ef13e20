"""Errors of `emg2speech-train`."""

from collections.abc import Sequence
from pathlib import Path

from emg2speech.errors import Emg2SpeechError


class CorpusError(Emg2SpeechError, ValueError):
    """A corpus cannot be read or made."""


class TrainingError(Emg2SpeechError, ValueError):
    """A recipe or a run cannot be used, or training diverged."""


def refuse_bad_rows(where: Path, problems: Sequence[str]) -> None:
    if problems:
        raise CorpusError(f"{where} has bad rows: {'; '.join(problem.rstrip('.') for problem in problems)}.")
