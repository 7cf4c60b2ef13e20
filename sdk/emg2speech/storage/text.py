"""Text that users write for us, and text of theirs that we write into tables."""

import re
from pathlib import Path

from emg2speech.errors import Emg2SpeechError


def read_lines(path: Path, failure: type[Emg2SpeechError]) -> list[str]:
    """Without the empty ones, and without spaces at their ends."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise failure(f"Cannot read {path} as UTF-8 text: {error}.") from error
    return [line.strip() for line in lines if line.strip()]


def inert_cell(text: str) -> str:
    """On one line, and without the first signs that would make a spreadsheet take it for a formula."""
    return re.sub(r"^[-=+@ ]+", "", " ".join(text.split()))
