"""Engines crash as well as fail, and share a process's memory, so each is tried in a process of its own."""

import subprocess
import sys

from emg2speech.command import one_line
from emg2speech.errors import EngineError


def last_line_of(module: str, *arguments: object) -> str:
    """What `python -m module` prints last."""
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    child = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if child.returncode or not child.stdout:
        raise EngineError(f"crashed with status {child.returncode}. {one_line(child.stderr[-300:])}")
    return child.stdout.splitlines()[-1]
