"""Speech, and how it is saved."""

import io
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile
import soxr

from emg2speech.arrays import Float32
from emg2speech.errors import OutputError
from emg2speech.storage import MARK, replacing

FORMATS = {".wav": "WAV", ".flac": "FLAC"}


def audio_format(path: Path) -> str:
    """The container that a file name asks for."""
    if path.suffix.lower() not in FORMATS:
        raise OutputError(f"Cannot write {path}: the name must end in {' or '.join(FORMATS)}.")
    return FORMATS[path.suffix.lower()]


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

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write 16-bit WAV or FLAC, by the name's ending. An existing file survives a failure."""
        # libsndfile reports a full disk as "System error", so Python does the writing.
        content = io.BytesIO()
        with open_output(content, audio_format(Path(path)), self.sample_rate) as file:
            file.write(self.samples)
        with replacing(Path(path)) as draft:
            draft.write_bytes(content.getbuffer())
