"""Write a corpus of simulated recordings."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from tqdm import tqdm

from emg2speech.atomic import replacing
from emg2speech.formats.sidecars import Sidecar
from emg2speech_training.alignment import write_phones
from emg2speech_training.corpus import Corpus, Rig, Split, Utterance
from emg2speech_training.errors import CorpusError
from emg2speech_training.pitch import track_pitch
from emg2speech_training.simulator import articulators, muscles
from emg2speech_training.simulator.voice import Voice

_RIG = Rig(sample_rate_hz=muscles.RATE_HZ, microvolts_per_unit=1.0, mains_hz=muscles.MAINS_HZ, simulated=True)
_SIDECAR = Sidecar(sample_rate_hz=muscles.RATE_HZ, units="uV", mains_hz=muscles.MAINS_HZ, simulated=True)


def simulate(sentences: Sequence[str], out: Path, *, split: Split = "train", seed: int = 0) -> None:
    """One utterance for each sentence: EMG, sidecar, speech and phone timings."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise CorpusError(f"{out} already exists. Name a new folder for the corpus.")
    voice, rng = Voice(seed), np.random.default_rng(seed)
    with replacing(out) as folder:
        folder.mkdir()
        rows = []
        for number, text in enumerate(tqdm(sentences, unit="sentence", disable=None), 1):
            name = f"{number:05}"
            row = Utterance(
                emg=f"{name}.npy",
                audio=f"{name}.flac",
                alignment=f"{name}.TextGrid",
                split=split,
                text=text.lstrip("=+-@ \t"),  # A spreadsheet would take these for a formula.
            )
            audio, phones = voice.speak(text, slowness=rng.uniform(1.0, 1.25))
            emg = muscles.record(articulators.move(phones, track_pitch(audio.samples), muscles.RATE_HZ, rng), rng)
            np.save(folder / row.emg, np.rint(emg).astype(np.int16))
            (folder / f"{name}.json").write_bytes(msgspec.json.encode(_SIDECAR))
            audio.save(folder / row.audio)
            write_phones(folder / row.alignment, phones)
            rows.append(row)
        Corpus(folder, _RIG, rows).write()
