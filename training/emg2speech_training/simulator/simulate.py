"""Write a corpus of simulated recordings."""

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import numpy as np
import soundfile
from tqdm import tqdm

from emg2speech.recordings import Sidecar
from emg2speech.storage import inert_cell, replacing
from emg2speech_training.corpora.corpus import Corpus, Rig
from emg2speech_training.corpora.table import Split, Utterance
from emg2speech_training.corpora.textgrids import write_phones
from emg2speech_training.errors import CorpusError
from emg2speech_training.pitch import track_pitch
from emg2speech_training.simulator import articulators, electrode_array, glasses, muscles
from emg2speech_training.simulator.narrator import DEFAULT_VOICE, Narrator

_NO_PITCH = np.zeros(0, np.float32)
_SILENT_EFFORT = 1.15  # People mouth words more widely than they speak them.

_Recorder = Callable[[Narrator, str, Path, np.random.Generator], Utterance]


def simulate(
    sentences: Sequence[str],
    out: Path,
    *,
    rig: str = "emg",
    voice: str = DEFAULT_VOICE,
    split: Split = "train",
    seed: int = 0,
) -> None:
    """One utterance for each sentence."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise CorpusError(f"{out} already exists. Name a new folder for the corpus.")
    record, settings = _RIGS[rig]
    speaker = Narrator(voice, seed)
    rng = np.random.default_rng(seed)
    with replacing(out) as folder:
        folder.mkdir()
        rows = []
        for number, text in enumerate(tqdm(sentences, unit="sentence", disable=None), 1):
            row = record(speaker, text, folder / f"{number:05}", rng)
            rows.append(msgspec.structs.replace(row, split=split, text=inert_cell(text)))
        Corpus(folder, msgspec.structs.replace(settings, language=speaker.language), rows).write()


def _eight_electrodes(voice: Narrator, text: str, stem: Path, rng: np.random.Generator) -> Utterance:
    """With speech and phone timings."""
    audio, phones = voice.speak(text, slowness=_slowness(rng))
    emg = muscles.record(articulators.move(phones, track_pitch(audio.samples), muscles.RATE_HZ, rng), rng)
    speech = stem.with_suffix(".flac")
    speech.write_bytes(audio.encoded("FLAC"))  # Unmarked, so that no command takes it for an earlier output.
    grid = stem.with_suffix(".TextGrid")
    write_phones(grid, phones)
    return Utterance(emg=_save_emg(stem, emg, muscles.RATE_HZ), audio=speech.name, alignment=grid.name)


def _array(voice: Narrator, text: str, stem: Path, rng: np.random.Generator) -> Utterance:
    """Silent, with only its text."""
    positions = articulators.move(voice.mouth(text, slowness=_slowness(rng)), _NO_PITCH, muscles.RATE_HZ, rng)
    return Utterance(
        emg=_save_emg(stem, electrode_array.record(positions, rng), electrode_array.RATE_HZ), mode="silent"
    )


def _glasses(voice: Narrator, text: str, stem: Path, rng: np.random.Generator) -> Utterance:
    """One in four is voiced, and the microphones hear that speech too."""
    slowness = _slowness(rng)
    voiced = int(stem.name) % 4 == 1
    audio, phones = voice.speak(text, slowness=slowness) if voiced else (None, voice.mouth(text, slowness=slowness))
    positions = articulators.move(phones, _NO_PITCH, glasses.CHIRPS_HZ, rng) * (1 if voiced else _SILENT_EFFORT)
    path = stem.with_suffix(".wav")
    soundfile.write(path, glasses.record(positions, audio, rng), glasses.RATE_HZ, "PCM_16")
    return Utterance(emg=path.name, mode="voiced" if voiced else "silent")


def _slowness(rng: np.random.Generator) -> float:
    return rng.uniform(1.0, 1.25)


def _save_emg(stem: Path, microvolts: np.ndarray, rate_hz: int) -> str:
    path = stem.with_suffix(".npy")
    np.save(path, np.rint(microvolts).astype(np.int16))
    sidecar = Sidecar(sample_rate_hz=rate_hz, units="uV", mains_hz=muscles.MAINS_HZ, simulated=True)
    stem.with_suffix(".json").write_bytes(msgspec.json.encode(sidecar))
    return path.name


def _emg_rig(rate_hz: int) -> Rig:
    return Rig(sample_rate_hz=rate_hz, microvolts_per_unit=1.0, mains_hz=muscles.MAINS_HZ, simulated=True)


_RIGS: dict[str, tuple[_Recorder, Rig]] = {
    "emg": (_eight_electrodes, _emg_rig(muscles.RATE_HZ)),
    "array": (_array, _emg_rig(electrode_array.RATE_HZ)),
    "glasses": (_glasses, Rig(sample_rate_hz=glasses.RATE_HZ, simulated=True)),
}
