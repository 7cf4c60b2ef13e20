"""Put a voice into a bundle: one in Piper's format, or one of our own."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from emg2speech.bundles import Stage, Voice, hub_client
from emg2speech.runtime import Progress, Speaker, Spelling, VoiceSettings, cpu_runner
from emg2speech_engines.graph import usable_cores
from emg2speech_export.bundling.assembly import write_parts
from emg2speech_export.bundling.parts import Parts, decoder_parts, vocoder_part
from emg2speech_export.checkpoints.own import VERSION_KEY, VoiceCheckpoint
from emg2speech_export.checkpoints.recognize import load_vocoder
from emg2speech_export.checkpoints.state_dicts import load_content
from emg2speech_export.errors import ExportError
from emg2speech_export.language.dictionaries import Dictionary
from emg2speech_export.language.sounds import own_symbols, sounds
from emg2speech_export.language.vits import cut_off_vocoder

DEFAULT_VOICE = "en_US-ljspeech-medium"  # From LJ Speech, which is in the public domain.
_REPOSITORY = "rhasspy/piper-voices"
_CHECK_FILE = "voice-check.npz"


def is_own(name: str) -> bool:
    return name.endswith(".pt")


def voice_files(name: str) -> tuple[Path, Path]:
    """The graph and the settings of an .onnx file, or of a voice on the hub."""
    if name.endswith(".onnx"):
        return Path(name), Path(f"{name}.json")
    file = f"{name.partition('_')[0]}/{name.replace('-', '/')}/{name}.onnx"
    with hub_client(f"the voice {name} from {_REPOSITORY}", ExportError) as hub:
        return Path(hub.hf_hub_download(_REPOSITORY, file)), Path(hub.hf_hub_download(_REPOSITORY, f"{file}.json"))


def write_voice(name: str, dictionary: Dictionary, folder: Path, log: Progress, vocoder: Path | None = None) -> Voice:
    if is_own(name):
        voice = _own(Path(name), vocoder, dictionary, folder, log)
    else:
        voice = _piper(name, dictionary, folder, log)
    Speaker(voice, folder, [cpu_runner(stage, folder) for stage in voice.stages], threads=usable_cores()).warm_up()
    return voice


def _own(path: Path, vocoder: Path | None, dictionary: Dictionary, folder: Path, log: Progress) -> Voice:
    content = load_content(path)
    if VERSION_KEY not in content:
        raise ExportError(f"{path} is not a voice from emg2speech-train voice.")
    saved = VoiceCheckpoint.from_dict(content, path)
    parts = [*decoder_parts(saved.decoder), vocoder_part(load_vocoder(vocoder) if vocoder else None, causal=False)]
    stages = _write_stages(parts, folder, log)
    voice = Voice(name=path.resolve().parent.name, model=None, settings=None, stages=stages, check=_CHECK_FILE)
    numbers = {symbol: str(number) for number, symbol in enumerate(saved.symbols)}

    def numbered(word: str, spelling: Spelling) -> str:
        return " ".join(numbers[symbol] for symbol in own_symbols(word, spelling))

    _write_sounds(folder / voice.sounds, dictionary, numbered)
    return voice


def _piper(name: str, dictionary: Dictionary, folder: Path, log: Progress) -> Voice:
    voice = Voice(name=Path(name).name.removesuffix(".onnx"))
    model = folder / str(voice.model)
    source, source_settings = voice_files(name)
    try:
        settings = msgspec.json.decode(source_settings.read_bytes(), type=VoiceSettings)
        shutil.copyfile(source, model)
        shutil.copyfile(source_settings, folder / str(voice.settings))
    except (OSError, ValueError) as error:
        raise ExportError(f"{name} is not a Piper voice with its .onnx.json beside it: {error}.") from error
    accent = settings.espeak.voice
    if not accent.startswith("en"):
        raise ExportError(f"The voice {name} speaks {accent}. Give an English one, or --voice none.")
    _write_sounds(folder / voice.sounds, dictionary, partial(sounds, is_british=not accent.startswith("en-us")))
    vocoder = cut_off_vocoder(model, settings)
    if not vocoder:
        return voice
    return msgspec.structs.replace(voice, stages=_write_stages([vocoder], folder, log), check=_CHECK_FILE)


def _write_stages(parts: Parts, folder: Path, log: Progress) -> tuple[Stage, ...]:
    stages, arrays = write_parts(parts, folder, log)
    np.savez(folder / _CHECK_FILE, **arrays)  # type: ignore[arg-type]
    return stages


def _write_sounds(path: Path, dictionary: Dictionary, written: Callable[[str, Spelling], str]) -> None:
    lines = (f"{word}\t{written(word, ways[0])}\n" for word, ways in dictionary.items() if ways)
    path.write_text("".join(lines), "utf-8", newline="\n")
