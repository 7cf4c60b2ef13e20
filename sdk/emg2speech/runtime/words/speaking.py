"""From words to speech. A voice is fed a dictionary's sounds, so it needs no eSpeak."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from emg2speech import mel
from emg2speech.arrays import Float32
from emg2speech.audio import Audio
from emg2speech.bundles import Voice
from emg2speech.errors import BundleError, TextError
from emg2speech.runners import Runner, run_all
from emg2speech_engines.graph import Array, Contents
from emg2speech_engines.onnx_runtime import CpuGraph

_PAUSE = "0"  # The sounds of a voice that is not Piper's are numbers, and this one ends a sentence.
_MOST_WORDS = 200
# What keyboards and word processors type for one.
_APOSTROPHES = dict.fromkeys(map(ord, "\u2019\u02bc\u00b4\u0060\uff07\u2032"), "'")
_INNER_LEFT_QUOTE = re.compile(r"(?<=\w)\u2018(?=\w)")  # Elsewhere it opens a quotation.
_PEAK = 0.9
# The noise in the sound, the slowness, and the noise in the durations. So a text always sounds the same.
_STEADY = np.array([0, 1, 0], np.float32)


class VoiceSettings(msgspec.Struct):
    """What we read of a voice's .onnx.json."""

    class Sound(msgspec.Struct):
        sample_rate: int

    class Accent(msgspec.Struct):
        voice: str

    audio: Sound
    espeak: Accent
    phoneme_id_map: dict[str, list[int]]
    num_speakers: int = 1


@dataclass(frozen=True)
class Piper:
    """A VITS voice in Piper's format, or the part of one that comes before its vocoder."""

    settings: VoiceSettings
    graph: CpuGraph

    def __call__(self, sounds: str) -> Float32:
        table = self.settings.phoneme_id_map
        symbols = "_".join(f"^{sounds}.$")
        ids = np.array([[number for symbol in symbols for number in table.get(symbol, ())]], np.int64)
        inputs = {"input": ids, "input_lengths": np.array(ids.shape[1:], np.int64), "scales": _STEADY}
        if self.settings.num_speakers > 1:
            inputs["sid"] = np.zeros(1, np.int64)
        return np.asarray(next(iter(self.graph.run(inputs).values())), np.float32)


def words_of(text: str) -> list[str]:
    """Without case or punctuation, but for the apostrophe."""
    plain = _INNER_LEFT_QUOTE.sub("'", text.casefold()).translate(_APOSTROPHES)
    return "".join(" " if unicodedata.category(c)[0] == "P" and c != "'" else c for c in plain).split()


class Speaker:
    """`runners` are those of the voice's stages."""

    def __init__(
        self,
        voice: Voice,
        folder: Path,
        runners: Sequence[Runner] = (),
        *,
        threads: int,
        contents: Contents | None = None,
    ) -> None:
        self._runners = runners
        self._piper = None
        try:
            # Finding a few words in the file is faster than making a table of them all.
            self._sounds = b"\n" + (folder / voice.sounds).read_bytes()
            if voice.model and voice.settings:
                settings = msgspec.json.decode((folder / voice.settings).read_bytes(), type=VoiceSettings)
                self._piper = Piper(settings, CpuGraph(folder / voice.model, threads=threads, contents=contents))
        except (OSError, ValueError) as error:
            raise BundleError(f"The voice cannot be read: {error}.") from error
        self._rate_hz = self._piper.settings.audio.sample_rate if self._piper else mel.SAMPLE_RATE_HZ

    def say(self, text: str) -> Audio:
        words = words_of(text)
        if len(words) > _MOST_WORDS:
            raise TextError(f"The voice says up to {_MOST_WORDS} words at a time, not {len(words):,}. Split the text.")
        samples = self._run(" ".join(map(self._sound, words))) if words else None
        if samples is None:
            return Audio(np.empty(0, np.float32), mel.SAMPLE_RATE_HZ)
        samples = samples * np.float32(_PEAK / max(np.abs(samples).max(), 1e-3))
        return Audio(samples, self._rate_hz).resampled(mel.SAMPLE_RATE_HZ)

    def warm_up(self) -> None:
        self._run("a" if self._piper else _PAUSE)

    def _sound(self, word: str) -> str:
        for form in (word, word.strip("'")):
            found = re.search(b"\n" + re.escape(form.encode(errors="replace")) + b"\t(.*)", self._sounds)
            if found:
                return found[1].decode()
        raise TextError(f"The voice's dictionary lacks {word!r}. Write numbers as words, and names as they sound.")

    def _run(self, sounds: str) -> Float32 | None:
        """None if they last less than a frame."""
        frames: Array = self._piper(sounds) if self._piper else _numbered(sounds)
        for runner in self._runners:
            frames = run_all(runner, frames)
            if frames is None:
                return None
        return np.asarray(frames, np.float32).ravel()


def _numbered(sounds: str) -> Float32:
    try:
        return np.array([*sounds.split(), _PAUSE], np.float32)[None, :, None]
    except ValueError as error:
        raise BundleError(f"The voice's sounds are not numbers: {sounds!r}. Export the bundle again.") from error
