"""Speech, and how it is saved."""

import io
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np
import soundfile
import soxr

from emg2speech.arrays import Float32
from emg2speech.errors import OutputError
from emg2speech.storage import MARK, write_all, write_whole

FORMATS = {".wav": "WAV", ".flac": "FLAC"}
_LOWEST_RATE_HZ = 4000
_HIGHEST_RATE_HZ = 192_000


def audio_format(path: Path) -> str:
    """The container that a file name asks for."""
    if path.suffix.lower() not in FORMATS:
        raise OutputError(f"Cannot write {path}: the name must end in {' or '.join(FORMATS)}.")
    return FORMATS[path.suffix.lower()]


def check_output_rate(rate_hz: int) -> None:
    if not _LOWEST_RATE_HZ <= rate_hz <= _HIGHEST_RATE_HZ:
        raise OutputError(f"The output rate is {rate_hz} Hz. Give one from {_LOWEST_RATE_HZ} to {_HIGHEST_RATE_HZ}.")


def open_output(target: Path | io.BytesIO, file_format: str, rate_hz: int) -> soundfile.SoundFile:
    """For 16-bit mono, marked as ours."""
    file = soundfile.SoundFile(target, "w", rate_hz, 1, "PCM_16", format=file_format)
    file.software = MARK
    return file


@dataclass(frozen=True, eq=False)
class Audio:
    """Mono float32 samples between -1 and 1."""

    samples: Float32
    sample_rate: int
    warnings: tuple[str, ...] = ()  # About the recording that it came from.

    @property
    def duration_seconds(self) -> float:
        return len(self.samples) / self.sample_rate

    def resampled(self, sample_rate: int) -> "Audio":
        if sample_rate == self.sample_rate:
            return self
        samples = np.clip(soxr.resample(self.samples, self.sample_rate, sample_rate), -1, 1)
        return replace(self, samples=samples, sample_rate=sample_rate)

    def encoded(self, file_format: str) -> memoryview:
        """A 16-bit "WAV" or "FLAC" file's content, with a bare header."""
        content = io.BytesIO()
        soundfile.write(content, self.samples, self.sample_rate, "PCM_16", format=file_format)
        return content.getbuffer()

    def save(self, target: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write 16-bit WAV or FLAC, by the name's ending. An existing file survives a failure.

        An open binary file gets WAV, unless its name ends in .flac.
        """
        if isinstance(target, str | os.PathLike):
            write_whole(Path(target), self._marked(audio_format(Path(target))))
        else:
            ending = Path(str(getattr(target, "name", ""))).suffix.lower()
            write_all(target, self._marked(FORMATS.get(ending, "WAV")))

    def _marked(self, file_format: str) -> memoryview:
        # libsndfile reports a full disk as "System error", so Python does the writing.
        content = io.BytesIO()
        with open_output(content, file_format, self.sample_rate) as file:
            file.write(self.samples)
        return content.getbuffer()
