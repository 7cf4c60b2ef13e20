"""A corpus's EMG, filtered as the paper's is."""

from collections.abc import Sequence

from emg2speech.arrays import Float32, Float64
from emg2speech.preprocessing import BandPass, Covariance, Feed, Notch, Preprocessing, ZScore
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.inputs import input_spec
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.errors import CorpusError

_FASTEST_EMG_HZ = 48_000  # A sound card's. Only sonar is faster.


class Signals:
    def __init__(self, corpus: Corpus, rows: Sequence[Utterance]) -> None:
        self.corpus = corpus
        self._spec = input_spec(corpus, rows)
        self.rate_hz = self._spec.sample_rate_hz
        if self.rate_hz > _FASTEST_EMG_HZ:
            raise CorpusError(f"{corpus.folder} is at {self.rate_hz:g} Hz, as sonar is. Only EMG can be probed.")
        self.channel_names = self._spec.channel_names or tuple(map(str, range(self._spec.channels)))
        # A slow rig has only a part of the paper's band.
        paper = BandPass()
        band = BandPass(low_hz=min(paper.low_hz, self.rate_hz / 6), high_hz=min(paper.high_hz, 0.48 * self.rate_hz))
        power = Covariance(diagonal=True, shrinkage=0)
        self._steps = Preprocessing(filters=() if corpus.filtered else (Notch(), band), features=(ZScore(), power))

    def filtered(self, row: Utterance) -> Float64:
        """(samples, channels)"""
        return Feed(self.corpus.load(row), self._spec, self._steps, "the corpus's first row").filtered().signal

    def power(self, row: Utterance) -> Float32:
        """(frames, channels), in windows of 25 ms, at `power_rate_hz`."""
        return self._steps.frames(self.filtered(row), rate_hz=self.rate_hz)[:, :, 0]

    @property
    def power_rate_hz(self) -> float:
        """50, or as near as whole samples allow."""
        return self._steps.frame_rate_hz(self._spec)
