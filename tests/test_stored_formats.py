"""What a release wrote opens in every later one. The files in `stored` are never made again."""

import numpy as np

import emg2speech_export
from emg2speech import Synthesizer
from tests.support import ROOT, snr_db

STORED = ROOT / "tests" / "stored"


def test_format_1():
    expected = np.load(STORED / "expected-1.npz")
    from_checkpoints = emg2speech_export.load(STORED / "encoder-1.pt", vocoder=STORED / "vocoder-1.pt")
    for synth, audio in ((Synthesizer(STORED / "bundle-1"), "bundle_audio"), (from_checkpoints, "light_audio")):
        np.testing.assert_allclose(synth.spectrogram(expected["emg"]), expected["mel"], atol=2e-3)
        assert snr_db(synth.synthesize(expected["emg"]).samples, expected[audio]) >= 60
        assert (
            snr_db(
                np.concatenate([(s := synth.stream()).push(expected["emg"]).samples, s.flush().samples]),
                expected[audio],
            )
            >= 60
        )
