"""Speak from an OpenBCI board through LSL: python examples/openbci.py BUNDLE OUT.wav SECONDS

In the OpenBCI GUI, start the data stream. Then, in its Networking widget, choose the LSL protocol and the raw
time series, keep the name obci_eeg1, and start that too. The model must have been trained at the board's rate or
below it. To hear the speech at once, with no code: emg2speech live lsl:obci_eeg1 --channels 0-7 --model BUNDLE
"""

import sys

import numpy as np
import pylsl

from emg2speech import Audio, Synthesizer

bundle = sys.argv[1]
out = sys.argv[2]
seconds = float(sys.argv[3])

found = pylsl.resolve_byprop("name", "obci_eeg1", timeout=10)
if not found:
    sys.exit("There is no LSL stream named obci_eeg1. Start it in the OpenBCI GUI.")
inlet = pylsl.StreamInlet(found[0], as_numpy=True)

with Synthesizer(bundle) as synth:
    synth.warm_up()
    stream = synth.stream(sample_rate=found[0].nominal_srate(), units="uV")
    pieces = []
    spoken = 0.0
    while spoken < seconds:
        chunk, _ = inlet.pull_chunk(timeout=1.0, min_samples=1)
        pieces.append(stream.push(chunk[:, : synth.input.channels]))
        spoken += pieces[-1].duration_seconds
    pieces.append(stream.flush())

Audio(np.concatenate([piece.samples for piece in pieces]), pieces[0].sample_rate).save(out)
