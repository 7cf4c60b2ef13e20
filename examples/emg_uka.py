"""Put one session of the EMG-UKA Trial Corpus in our layout: python emg_uka.py EMG-UKA-Trial-Corpus 002-101"""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import soundfile
from praatio import textgrid

source = Path(sys.argv[1])
session = sys.argv[2]
out = Path(session)


def listed(split, mode):
    names = (source / "Subsets" / f"{split}.{mode}").read_text().split()
    return sorted(name[-4:] for name in names if name.startswith(f"emg_{session}-"))


def file(folder, prefix, number, ending="txt"):
    return source / folder / session.replace("-", "/") / f"{prefix}_{session.replace('-', '_')}_{number}.{ending}"


def write_phones(number, path):
    """The source counts frames of 10 ms, and includes a phone's last."""
    spans = np.loadtxt(file("Alignments", "phones", number), str, ndmin=2)
    phones = [(int(first) / 100, (int(last) + 1) / 100, str(label)) for first, last, label in spans]
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.IntervalTier("phones", phones))
    grid.save(str(path), format="long_textgrid", includeBlankSpaces=True)


def convert(number, split, mode):
    """The offsets cut the EMG and the audio to the same stretch of time. The last channel of each is a marker."""
    audio_span, emg_span = (slice(*ends) for ends in np.loadtxt(file("offset", "offset", number), int))
    emg = np.fromfile(file("emg", "e07", number, "adc"), "<i2").reshape(-1, 7)
    np.save(out / f"{number}.npy", emg[emg_span, :6])
    text = file("Transcripts", "transcript", number).read_text().strip()
    row = {"emg": f"{number}.npy", "mode": "silent", "split": split, "text": text}
    if mode == "audible":
        row |= {"mode": "voiced", "audio": f"{number}.flac"}
        audio, rate_hz = soundfile.read(file("audio", "a", number, "wav"), dtype="int16")
        soundfile.write(out / row["audio"], audio[audio_span, 0], rate_hz)
        if not listed("train", "silent"):  # Most phone labels are wrong in the sessions that have silent speech.
            row["alignment"] = f"{number}.TextGrid"
            write_phones(number, out / row["alignment"])
    return row


if not listed("train", "audible"):
    sys.exit(f"{source} has no session {session}. Name a speaker and a session, as in 002-101.")
out.mkdir()
(out / "corpus.json").write_text(json.dumps({"sample_rate_hz": 600, "microvolts_per_unit": 0.033}))
with (out / "utterances.csv").open("w", newline="") as table:
    rows = csv.DictWriter(table, ["emg", "audio", "alignment", "mode", "split", "text"])
    rows.writeheader()
    for mode in ("audible", "silent"):
        for split in ("train", "test"):
            rows.writerows(convert(number, split, mode) for number in listed(split, mode))
