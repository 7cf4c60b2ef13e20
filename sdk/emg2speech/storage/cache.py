"""What is slow to make and safe to delete: hub models, GPU engines, their kernels and their checks' verdicts."""

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from emg2speech.errors import OutputError
from emg2speech.storage.atomic import write_whole


class Cache:
    def __init__(self, folder: str | os.PathLike[str] | None = None, *, trusts_verdicts: bool = True) -> None:
        """Without `trusts_verdicts`, every engine is checked again, and the new verdict replaces the old."""
        self.folder = Path(
            folder or os.environ.get("EMG2SPEECH_CACHE") or user_cache_path("emg2speech", appauthor=False)
        )
        self.trusts_verdicts = trusts_verdicts

    def read(self, name: str) -> bytes | None:
        try:
            return (self.folder / name).read_bytes()
        except OSError:
            return None

    def write(self, name: str, content: bytes) -> None:
        """With a read-only home, the work is done again next time."""
        with suppress(OutputError):
            write_whole(self.folder / name, content)

    def remove(self, name: str) -> None:
        with suppress(OSError):
            (self.folder / name).unlink()
