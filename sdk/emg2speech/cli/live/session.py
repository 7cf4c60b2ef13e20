"""The loop: read EMG, speak it, show what is happening."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emg2speech.arrays import Float64
from emg2speech.cli.live.rest import RestDetector
from emg2speech.cli.live.sinks import Sink
from emg2speech.cli.live.sources import Source
from emg2speech.cli.live.terminal import Status
from emg2speech.cli.live.voices import Fader, PhraseVoice, StreamingVoice, Voice
from emg2speech.errors import RecordingError
from emg2speech.preprocessing import Feed
from emg2speech.recordings import InputOptions
from emg2speech.synthesizer import Synthesizer

_PIECE_SECONDS = 0.1  # A backlog is taken in pieces, so that rest and speech are still told apart.
_STATUS_SECONDS = 0.1
_STALLED_SECONDS = 0.5


class Session:
    def __init__(self, synth: Synthesizer, source: Source, feed: Feed, *, gate: bool) -> None:
        """`feed` describes the source, and has no samples."""
        spec = synth.input
        rate_hz = feed.rate_hz()
        mains_hz = feed.mains_hz()
        feed.voltage_scale()  # An unknown unit is refused before anyone speaks.
        options: InputOptions = {"sample_rate": rate_hz, "units": feed.recording.units, "mains_hz": mains_hz}
        self._voice: Voice
        if synth.latency_seconds is None:
            self._voice = PhraseVoice(synth, options, rate_hz)
        else:
            self._voice = StreamingVoice(synth.stream(**options), gate=gate)
        self._synth = synth
        self._source = source
        self._piece = round(_PIECE_SECONDS * rate_hz)
        self._rest = RestDetector(spec.channels, rate_hz, mains_hz)
        self._last_good = np.full(spec.channels, np.nan)
        self.lost_samples = 0

    def run(
        self, sink: Sink, *, stopped: Callable[[], bool], keys: Callable[[], str], show: Callable[[Status], None]
    ) -> None:
        """Until the source ends or `stopped`."""
        muted = False
        fader = Fader(on=True)
        slowest = 0.0
        heard = shown = time.monotonic()
        while not stopped() and (chunk := self._source.read()) is not None:
            muted ^= keys().lower().count("m") % 2 == 1
            now = time.monotonic()
            if len(chunk):
                heard = now
                samples = self._mended(chunk)
                for piece in (samples[start : start + self._piece] for start in range(0, len(samples), self._piece)):
                    self._rest.push(piece)
                    sink.write(fader(self._voice.push(piece, speaking=self._rest.speaking), on=not muted))
                slowest = max(slowest, time.monotonic() - now)
            if now - shown >= _STATUS_SECONDS:
                state = self._state(muted=muted, stalled=now - heard > _STALLED_SECONDS)
                delay = (self._synth.latency_seconds or 0) + slowest + sink.waiting_seconds()
                show(Status(self._rest.ratios, state, delay, sink.underruns()))
                shown = now
                slowest = 0.0
        sink.write(fader(self._voice.flush(), on=not muted))

    def _state(self, *, muted: bool, stalled: bool) -> str:
        if stalled:
            return "no signal"
        if muted:
            return "MUTED"
        return "speaking" if self._rest.speaking else "at rest"

    def _mended(self, chunk: NDArray[Any]) -> Float64:
        """Some amplifiers mark lost samples as NaN. Each takes its channel's last good value."""
        if chunk.shape[1] != len(self._last_good):
            raise RecordingError(
                f"{self._source.about.name} has {chunk.shape[1]} channels, but {self._synth.name} was trained on "
                f"{len(self._last_good)}. Pick some with --channels, or use a model for this layout."
            )
        samples: Float64 = np.vstack([self._last_good, chunk])
        good = np.isfinite(samples)
        self.lost_samples += int((~good[1:]).any(axis=1).sum())
        latest = np.maximum.accumulate(good * np.arange(len(samples))[:, None], axis=0)
        samples = np.take_along_axis(samples, latest, axis=0)
        self._last_good = samples[-1]
        return samples[1:][np.isfinite(samples[1:]).all(axis=1)]
