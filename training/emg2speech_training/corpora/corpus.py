"""A corpus folder: `corpus.json`, `utterances.csv` and the files that it lists."""

import csv
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np
import soundfile
import soxr
from tqdm import tqdm

from emg2speech import mel
from emg2speech.arrays import Float32, Indices
from emg2speech.errors import OutputError
from emg2speech.preprocessing import InputSpec
from emg2speech.recordings import Recording, files_behind
from emg2speech.storage import Positive, Schema
from emg2speech_training.corpora.digests import digest_of
from emg2speech_training.corpora.table import Utterance, read_table, write_table
from emg2speech_training.corpora.textgrids import Phone, read_phones
from emg2speech_training.errors import CorpusError, refuse_bad_rows

_SETTINGS = "corpus.json"
TABLE = "utterances.csv"
_SHORTEST_SECONDS = 0.1
_FAINTEST_RANGE = 1e-4  # Three steps of 16-bit audio.
_Result = TypeVar("_Result")


class Rig(Schema, frozen=True, kw_only=True):
    """How the corpus was recorded."""

    sample_rate_hz: Positive
    microvolts_per_unit: Positive | None = None
    mains_hz: Positive = 60.0
    # Else those of the first recording, if it has any.
    channel_names: tuple[str, ...] | msgspec.UnsetType = msgspec.UNSET
    language: str = "en"
    simulated: bool = False


@dataclass(frozen=True)
class Corpus:
    folder: Path
    rig: Rig
    utterances: Sequence[Utterance]
    stress_digits: bool = False  # Whether phones are written like AH0, where the digit is no part of the phone.
    filtered: bool = False  # Whether the EMG has been referenced and band-passed already.
    units: Mapping[str, Indices] = field(default_factory=dict)  # The published units of each recording, if given.

    @classmethod
    def read(cls, folder: Path) -> "Corpus":
        try:
            rig = msgspec.json.decode((folder / _SETTINGS).read_text("utf-8-sig"), type=Rig)
        except (OSError, ValueError) as error:
            raise CorpusError(f"{folder} needs a readable {_SETTINGS}: {error}.") from error
        try:
            return cls(folder, rig, read_table(folder / TABLE))
        except (OSError, UnicodeError, csv.Error) as error:
            raise CorpusError(f"{folder} needs a readable {TABLE} in UTF-8: {error}.") from error

    @property
    def folders(self) -> list[Path]:
        return [self.folder]

    def training_rows(self, *, with_silent: bool) -> list[Utterance]:
        rows = [row for row in self.utterances if row.split != "test" and (with_silent or row.mode == "voiced")]
        if not any(row.split == "train" for row in rows):
            raise CorpusError(f"{self.folder} has no {'' if with_silent else 'voiced '}rows in the train split.")
        return rows

    def voiced_twin(self, row: Utterance) -> Utterance:
        """The row itself, or for a silent one with no target a voiced row of its sentence.

        Test speech serves only test rows.
        """
        twin = row if row.mode == "voiced" or row.target else self._voiced.get(row.key)
        if twin is None or (twin.split == "test" and row.split != "test"):
            raise ValueError("a silent row needs a voiced row with the same text, outside the test split, or a target")
        return twin

    @cached_property
    def _voiced(self) -> dict[str, Utterance]:
        rows = sorted((row for row in self.utterances if row.mode == "voiced"), key=lambda row: row.split == "test")
        return {row.key: row for row in reversed(rows)}

    def load(self, row: Utterance) -> Recording:
        recording = Recording.load(self.folder / row.emg)
        names = self.rig.channel_names or None
        is_bare = names and not recording.channel_names and len(names) in recording.samples.shape
        return replace(recording, channel_names=names) if is_bare else recording

    def digest(self, row: Utterance) -> str:
        """What changes when its files do, or their sidecars."""
        targets = [self.folder / name for name in (row.audio, row.alignment, row.target) if name]
        return digest_of([*files_behind(self.folder / row.emg), *targets])

    def digests(self, rows: Sequence[Utterance]) -> dict[str, str]:
        return {row.emg: self.digest(row) for row in rows}

    def recording(self, row: Utterance, model: InputSpec) -> Recording:
        """For a model that may have been trained on another rig."""
        return self.with_rig(self.load(row), in_microvolts=bool(model.microvolts_per_unit))

    def with_rig(self, recording: Recording, *, in_microvolts: bool) -> Recording:
        """With the rig's rate, mains and unit, where it states none."""
        scale = self.rig.microvolts_per_unit
        rate_hz = recording.sample_rate or self.rig.sample_rate_hz
        mains_hz = recording.mains_hz or self.rig.mains_hz
        recording = replace(recording, sample_rate=rate_hz, mains_hz=mains_hz)
        if recording.units or not scale or not in_microvolts:
            return recording
        before, after = (
            part and replace(part, samples=part.samples * scale) for part in (recording.before, recording.after)
        )
        return replace(recording, samples=recording.samples * scale, units="uV", before=before, after=after)

    def phones(self, row: Utterance) -> list[Phone]:
        phones = read_phones(self.folder / row.alignment) if row.alignment else []
        return [phone._replace(label=phone.label.rstrip("012")) for phone in phones] if self.stress_digits else phones

    def read_each(self, rows: Sequence[Utterance], read: Callable[[Utterance], _Result]) -> dict[Utterance, _Result]:
        """Every row that fails is named."""
        results = {}
        problems = []
        for row in tqdm(rows, unit="row", leave=False, disable=None):
            try:
                results[row] = read(row)
            except OutputError:
                raise
            except (OSError, ValueError, soundfile.SoundFileError) as error:
                problems.append(f"{row.emg}: {error}")
        refuse_bad_rows(self.folder, problems)
        return results

    def speech(self, row: Utterance) -> Float32:
        """Mono, at the mel's sample rate."""
        name = row.audio if row.mode == "voiced" else row.target
        if not name:
            raise ValueError("a voiced row needs audio")
        with (self.folder / name).open("rb") as file:
            audio, rate_hz = soundfile.read(file, dtype="float32", always_2d=True)
        if len(audio) < _SHORTEST_SECONDS * rate_hz:
            raise ValueError(f"its audio is shorter than {_SHORTEST_SECONDS} s")
        if not np.isfinite(audio).all():
            raise ValueError("its audio has NaN or infinite samples")
        mono = audio.mean(axis=1)
        if np.ptp(mono) < _FAINTEST_RANGE:
            raise ValueError("its audio is silent")
        samples: Float32 = soxr.resample(mono, rate_hz, mel.SAMPLE_RATE_HZ)
        return samples

    def write(self) -> None:
        (self.folder / _SETTINGS).write_bytes(msgspec.json.encode(self.rig))
        write_table(self.folder / TABLE, self.utterances)
