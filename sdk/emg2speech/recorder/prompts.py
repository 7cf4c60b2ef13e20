"""The sentences to record."""

from pathlib import Path

from emg2speech.errors import RecordingError
from emg2speech.storage import inert_cell, read_lines

_LONGEST = 300


def read_prompts(path: Path | None) -> list[str]:
    """One a line, each once. With no path, the everyday ones that come with the package."""
    lines = read_lines(path or Path(__file__).with_name("prompts.txt"), RecordingError)
    prompts = list(dict.fromkeys(filter(None, map(inert_cell, lines))))
    if not prompts or max(map(len, prompts)) > _LONGEST:
        raise RecordingError(f"{path} must have one sentence a line, each of at most {_LONGEST} characters.")
    return prompts
