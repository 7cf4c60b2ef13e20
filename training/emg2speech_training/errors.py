"""Errors of `emg2speech-train`."""

from collections.abc import Sequence
from pathlib import Path

from emg2speech.errors import Emg2SpeechError


class CorpusError(Emg2SpeechError, ValueError):
    """A corpus cannot be read or made."""


class TrainingError(Emg2SpeechError, ValueError):
    """A recipe or a run cannot be used, or training diverged."""


class BadRowsError(CorpusError):
    """Each of its problems starts with the row's EMG file or line, and a colon."""

    def __init__(self, where: Path, problems: Sequence[str]) -> None:
        self.problems = [problem.rstrip(".") for problem in problems]
        super().__init__(f"{where} has bad rows: {'; '.join(self.problems)}.")


def refuse_bad_rows(where: Path, problems: Sequence[str]) -> None:
    if problems:
        raise BadRowsError(where, problems)
