"""From words to speech, by a VITS voice in Piper's format. It is fed a dictionary's sounds, so it needs no eSpeak."""

import re
import unicodedata
from pathlib import Path

import msgspec
import numpy as np

from emg2speech import mel
from emg2speech.arrays import Float32
from emg2speech.audio import Audio
from emg2speech.bundles import Voice
from emg2speech.errors import BundleError, TextError
from emg2speech_engines.graph import Contents
from emg2speech_engines.onnx_runtime import CpuGraph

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


def words_of(text: str) -> list[str]:
    """Without case or punctuation, but for the apostrophe."""
    plain = _INNER_LEFT_QUOTE.sub("'", text.casefold()).translate(_APOSTROPHES)
    return "".join(" " if unicodedata.category(c)[0] == "P" and c != "'" else c for c in plain).split()


class Speaker:
    def __init__(self, voice: Voice, folder: Path, *, threads: int, contents: Contents | None = None) -> None:
        try:
            self._settings = msgspec.json.decode((folder / voice.settings).read_bytes(), type=VoiceSettings)
            # Finding a few words in the file is faster than making a table of them all.
            self._sounds = b"\n" + (folder / voice.sounds).read_bytes()
        except (OSError, ValueError) as error:
            raise BundleError(f"The voice cannot be read: {error}.") from error
        self._graph = CpuGraph(folder / voice.model, threads=threads, contents=contents)

    def say(self, text: str) -> Audio:
        words = words_of(text)
        if len(words) > _MOST_WORDS:
            raise TextError(f"The voice says up to {_MOST_WORDS} words at a time, not {len(words):,}. Split the text.")
        if not words:
            return Audio(np.empty(0, np.float32), mel.SAMPLE_RATE_HZ)
        samples = self._run(" ".join(map(self._sound, words)) + ".")
        samples *= _PEAK / max(np.abs(samples).max(), 1e-3)
        return Audio(samples, self._settings.audio.sample_rate).resampled(mel.SAMPLE_RATE_HZ)

    def warm_up(self) -> None:
        self._run("a.")

    def _sound(self, word: str) -> str:
        for form in (word, word.strip("'")):
            found = re.search(b"\n" + re.escape(form.encode(errors="replace")) + b"\t(.*)", self._sounds)
            if found:
                return found[1].decode()
        raise TextError(f"The voice's dictionary lacks {word!r}. Write numbers as words, and names as they sound.")

    def _run(self, sounds: str) -> Float32:
        table = self._settings.phoneme_id_map
        symbols = "_".join(f"^{sounds}$")
        ids = np.array([[number for symbol in symbols for number in table.get(symbol, ())]], np.int64)
        inputs = {"input": ids, "input_lengths": np.array(ids.shape[1:], np.int64), "scales": _STEADY}
        if self._settings.num_speakers > 1:
            inputs["sid"] = np.zeros(1, np.int64)
        return np.asarray(next(iter(self._graph.run(inputs).values())), np.float32).ravel()
