"""Speak the simulated recordings in this folder with the built-in demo: python examples/speak.py OUTPUT_FOLDER"""

import sys
from pathlib import Path

from emg2speech import Synthesizer

recordings = sorted(Path(__file__).parent.glob("*.npy"))

with Synthesizer("demo") as synth:
    for recording, audio in zip(recordings, synth.synthesize_many(recordings), strict=True):
        audio.save(Path(sys.argv[1], f"{recording.stem}.wav"))
        print(f"{recording.name}: {audio.duration_seconds:.1f} s")
