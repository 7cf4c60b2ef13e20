"""Embed a live voice in an application: python examples/stream.py OUTPUT_FOLDER"""

import sys
from pathlib import Path

import numpy as np

from emg2speech import Audio, Synthesizer


def amplifier():
    """Stands for your hardware's callback: chunks of (samples, channels), of any size."""
    yield from np.array_split(np.load(Path(__file__).with_name("hello.npy")), 200)


with Synthesizer("demo") as synth:
    synth.warm_up()
    stream = synth.stream()
    # An application would hand each piece to its audio output at once.
    pieces = [stream.push(chunk) for chunk in amplifier()]
    pieces.append(stream.flush())

speech = Audio(np.concatenate([piece.samples for piece in pieces]), pieces[0].sample_rate)
speech.save(Path(sys.argv[1], "streamed.wav"))
print(f"{speech.duration_seconds:.1f} s of speech, {1000 * synth.latency_seconds:.0f} ms behind the muscles")
