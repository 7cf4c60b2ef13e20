"""The SoniSpeech data set, as published (doi 10.7298/xjjr-9m85): one long recording and its transcript a session."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec
import soundfile

from emg2speech.preprocessing import EchoDifferences, Preprocessing
from emg2speech.recordings import Recording
from emg2speech_training.corpora.corpus import Corpus, Rig
from emg2speech_training.corpora.digests import digest_of
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.errors import CorpusError, refuse_bad_rows

_RATE_HZ = 100_000
_SESSION = re.compile(r"SoniSpeech_(voiced|silent)_(train|eval)/session_(\d+)")
# The paper trains on no later one. In most of those, a copy of the first microphone replaces the broken second.
_LAST_TRAINING_SESSION = 140
_CHIRPS = "echo_profiles/tx_signals/fmcw{start_hz:.0f}_b{width_hz:.0f}_l{period}_100k.wav"
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class _Entry(msgspec.Struct):
    start: _Seconds
    end: _Seconds
    transcript: str


@dataclass(frozen=True)
class SessionCorpus(Corpus):
    spans: Mapping[str, tuple[Path, int, int]] = field(default_factory=dict)  # Each row's file, start and stop.

    def load(self, row: Utterance) -> Recording:
        path, start, stop = self.spans[row.emg]
        with path.open("rb") as file:
            samples, rate_hz = soundfile.read(file, start=start, stop=stop, dtype="float32", always_2d=True)
        if len(samples) < stop - start - _RATE_HZ // 100:
            raise ValueError("the recording ends before the utterance does")
        return Recording(samples, sample_rate=rate_hz, name=row.emg)

    def digest(self, row: Utterance) -> str:
        path = self.spans[row.emg][0]
        return digest_of([path, path.with_name("transcript.json")])

    def with_its_chirps(self, preprocessing: Preprocessing) -> Preprocessing:
        """Given the chirps that the glasses played, our profiles are those of the data set's own code."""
        step = preprocessing.framing
        if not isinstance(step, EchoDifferences) or step.chirps:
            return preprocessing
        return preprocessing.with_framing(chirps=tuple(self._chirp(band_hz, step.period) for band_hz in step.bands_hz))

    def _chirp(self, band_hz: tuple[float, float], period: int) -> tuple[float, ...]:
        name = _CHIRPS.format(start_hz=band_hz[0], width_hz=band_hz[1] - band_hz[0], period=period)
        found = _in_any_part(self.folder, name)
        if not found:
            raise CorpusError(f"{self.folder} lacks {name}, which a speaker played. It is in the data set's first zip.")
        try:
            return tuple(soundfile.read(found[0])[0].ravel().tolist())
        except soundfile.SoundFileError as error:
            raise CorpusError(f"Cannot read {found[0]}: {error}") from error


def sessions_in(folder: Path) -> list[Path]:
    found = _in_any_part(folder, "SoniSpeech_*/session_*")
    return [path for path in found if _SESSION.fullmatch(_name(path))]


def read_sessions(folder: Path) -> Corpus:
    rows = []
    spans = {}
    problems = []
    seen: dict[str, Path] = {}
    for session in sessions_in(folder):
        name = _name(session)
        mode: Any
        mode, part, number = _SESSION.findall(name)[0]
        if part == "train" and int(number) > _LAST_TRAINING_SESSION:
            continue
        try:
            if seen.setdefault(name, session) != session:
                raise ValueError(f"it is also at {seen[name]}")
            entries = _transcript(session)
        except (OSError, ValueError) as error:
            problems.append(f"{session.relative_to(folder)}: {error}")
            continue
        for key, entry in entries.items():
            row = Utterance(
                emg=f"{name}/{key}", mode=mode, split="train" if part == "train" else "test", text=entry.transcript
            )
            rows.append(row)
            spans[row.emg] = (session / "audio.wav", round(entry.start * _RATE_HZ), round(entry.end * _RATE_HZ))
    refuse_bad_rows(folder, problems)
    return SessionCorpus(folder, Rig(sample_rate_hz=_RATE_HZ), rows, spans=spans)


def _transcript(session: Path) -> dict[str, _Entry]:
    entries = msgspec.json.decode((session / "transcript.json").read_text("utf-8-sig"), type=dict[str, _Entry])
    for key, entry in entries.items():
        if entry.end <= entry.start:
            raise ValueError(f"{key} does not end after it starts")
    return entries


def _name(session: Path) -> str:
    return f"{session.parent.name}/{session.name}"


def _in_any_part(folder: Path, pattern: str) -> list[Path]:
    """The nine zips may be unpacked into one folder, or each into its own."""
    return sorted([*folder.glob(pattern), *folder.glob(f"SoniSpeech_*/{pattern}")], key=_name)
