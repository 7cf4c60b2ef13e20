"""A corpus folder: `corpus.json`, `utterances.csv` and the files that it lists."""

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
import soundfile
import soxr
from tqdm import tqdm

from emg2speech import mel
from emg2speech.arrays import Float32, Indices
from emg2speech.errors import OutputError
from emg2speech.preprocessing import InputSpec
from emg2speech.recordings import Recording
from emg2speech.storage import Positive, Schema
from emg2speech_training.corpora.textgrids import Phone, read_phones
from emg2speech_training.errors import CorpusError

_SETTINGS = "corpus.json"
_TABLE = "utterances.csv"
_SHORTEST_SECONDS = 0.1
_Result = TypeVar("_Result")

Split = Literal["train", "validation", "test"]


class Rig(Schema, frozen=True, kw_only=True):
    """How the corpus was recorded."""

    sample_rate_hz: Positive
    microvolts_per_unit: Positive | None = None
    mains_hz: Positive = 60.0
    language: str = "en"
    simulated: bool = False


class Utterance(msgspec.Struct, frozen=True, kw_only=True):
    """One row of the table. Paths are relative to the folder, and other columns are ignored."""

    emg: str
    audio: str = ""
    alignment: str = ""
    mode: Literal["voiced", "silent"] = "voiced"
    split: Split = "train"
    text: str = ""
    sentence: str = ""  # Rows that share this say the same thing. The default is the text.

    @property
    def key(self) -> str:
        return self.sentence or " ".join(re.findall(r"\w+", self.text.casefold())) or self.emg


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
            lines = (folder / _TABLE).read_text("utf-8-sig").splitlines(keepends=True)
            return cls(folder, rig, _parse_table(lines, folder / _TABLE))
        except (OSError, UnicodeError, csv.Error) as error:
            raise CorpusError(f"{folder} needs a readable {_TABLE} in UTF-8: {error}.") from error

    def training_rows(self, *, with_silent: bool) -> list[Utterance]:
        rows = [row for row in self.utterances if row.split != "test" and (with_silent or row.mode == "voiced")]
        if not any(row.split == "train" for row in rows):
            raise CorpusError(f"{self.folder} has no {'' if with_silent else 'voiced '}rows in the train split.")
        return rows

    def voiced_twin(self, row: Utterance) -> Utterance:
        """The row itself, or for a silent one a voiced row of the same sentence. Test speech serves only test rows."""
        twin = row if row.mode == "voiced" else self._voiced.get(row.key)
        if twin is None or (twin.split == "test" and row.split != "test"):
            raise ValueError("a silent row needs a voiced row with the same text, outside the test split")
        return twin

    @cached_property
    def _voiced(self) -> dict[str, Utterance]:
        rows = sorted((row for row in self.utterances if row.mode == "voiced"), key=lambda row: row.split == "test")
        return {row.key: row for row in reversed(rows)}

    def load(self, row: Utterance) -> Recording:
        return Recording.load(self.folder / row.emg)

    def stamp(self, row: Utterance) -> list[tuple[int, int]]:
        """What changes when its files do."""
        files = [(self.folder / name).stat() for name in (row.emg, row.audio, row.alignment) if name]
        return [(file.st_size, file.st_mtime_ns) for file in files]

    def recording(self, row: Utterance, model: InputSpec) -> Recording:
        """With the rig's rate, mains and unit, for a model that may have been trained on another rig."""
        recording = self.load(row)
        scale = self.rig.microvolts_per_unit
        rate_hz = recording.sample_rate or self.rig.sample_rate_hz
        mains_hz = recording.mains_hz or self.rig.mains_hz
        recording = replace(recording, sample_rate=rate_hz, mains_hz=mains_hz)
        if recording.units or not scale or not model.microvolts_per_unit:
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
        _refuse_problems(self.folder, problems)
        return results

    def speech(self, row: Utterance) -> Float32:
        """Mono, at the mel's sample rate."""
        if not row.audio:
            raise ValueError("a voiced row needs audio")
        with (self.folder / row.audio).open("rb") as file:
            audio, rate_hz = soundfile.read(file, dtype="float32", always_2d=True)
        if len(audio) < _SHORTEST_SECONDS * rate_hz:
            raise ValueError(f"its audio is shorter than {_SHORTEST_SECONDS} s")
        samples: Float32 = soxr.resample(audio.mean(axis=1), rate_hz, mel.SAMPLE_RATE_HZ)
        return samples

    def write(self) -> None:
        (self.folder / _SETTINGS).write_bytes(msgspec.json.encode(self.rig))
        with (self.folder / _TABLE).open("w", newline="", encoding="utf-8") as file:
            table = csv.writer(file)
            table.writerow(Utterance.__struct_fields__)
            table.writerows(map(msgspec.structs.astuple, self.utterances))


def _refuse_problems(where: Path, problems: Sequence[str]) -> None:
    if problems:
        raise CorpusError(f"{where} has bad rows: {'; '.join(problem.rstrip('.') for problem in problems)}.")


def _parse_table(lines: Sequence[str], path: Path) -> list[Utterance]:
    start, separator, columns = _find_header(lines, path)
    reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
    utterances = []
    problems = []
    for cells in reader:
        row = {name: cell.strip() for name, cell in zip(columns, cells, strict=False) if cell.strip()}
        row |= {name: row[name].lower() for name in ("mode", "split") if name in row}
        try:
            if row:
                utterances.append(msgspec.convert(row, Utterance))
        except msgspec.ValidationError as error:
            problems.append(f"line {start + 1 + reader.line_num}: {error}")
    _refuse_problems(path, problems)
    return utterances


def _find_header(lines: Sequence[str], path: Path) -> tuple[int, str, list[str]]:
    """The header's index, separator and names. A spreadsheet may have put a title above it."""
    for index, line in enumerate(lines):
        for separator in ",;\t":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            columns = [cell.strip().lower() for cell in cells]
            if "emg" in columns and {"audio", "text"} & set(columns):
                return index, separator, columns
    raise CorpusError(f"{path} has no header. Start it with: {','.join(Utterance.__struct_fields__)}")
