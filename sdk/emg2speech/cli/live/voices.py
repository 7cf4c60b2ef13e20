"""Two ways from live EMG to samples of speech: frame by frame, or a phrase at a time."""

from typing import Protocol

import numpy as np

from emg2speech.arrays import Float32, Float64
from emg2speech.recordings import InputOptions
from emg2speech.stream import Stream
from emg2speech.synthesizer import Synthesizer

_LEAD_IN_SECONDS = 0.5
_SHORTEST_PHRASE_SECONDS = 0.1
_LONGEST_PHRASE_SECONDS = 15.0
_NOTHING: Float32 = np.empty(0, np.float32)


class Voice(Protocol):
    def push(self, samples: Float64, *, speaking: bool) -> Float32: ...

    def flush(self) -> Float32: ...


class Fader:
    """Turns sound on and off without a click."""

    _RAMP_SAMPLES = 110

    def __init__(self, *, on: bool) -> None:
        self._gain = float(on)

    def __call__(self, samples: Float32, *, on: bool) -> Float32:
        if not len(samples) or self._gain == on == 1:
            return samples
        gains = np.clip(self._gain + (2 * on - 1) * np.arange(1, len(samples) + 1) / self._RAMP_SAMPLES, 0, 1)
        self._gain = float(gains[-1])
        return (samples * gains).astype(np.float32)


class StreamingVoice:
    """With `gate`, it is silent at rest. The model runs on, so that it is ready for the next word."""

    def __init__(self, stream: Stream, *, gate: bool) -> None:
        self._stream = stream
        self._gate = gate
        self._fader = Fader(on=not gate)
        self._on = not gate

    def push(self, samples: Float64, *, speaking: bool) -> Float32:
        self._on = speaking or not self._gate
        return self._fader(self._stream.push(samples).samples, on=self._on)

    def flush(self) -> Float32:
        return self._fader(self._stream.flush().samples, on=self._on)


class PhraseVoice:
    """For a model that cannot stream: it collects EMG until the muscles rest, then speaks it."""

    def __init__(self, synth: Synthesizer, options: InputOptions, rate_hz: float) -> None:
        self._synth = synth
        self._options = options
        self._rate_hz = rate_hz
        self._held: Float64 = np.empty((0, synth.input.channels))
        self._in_phrase = False

    def push(self, samples: Float64, *, speaking: bool) -> Float32:
        self._held = np.concatenate([self._held, samples])
        self._in_phrase |= speaking
        if not self._in_phrase:
            self._held = self._held[-round(_LEAD_IN_SECONDS * self._rate_hz) :]
        elif not speaking or len(self._held) >= _LONGEST_PHRASE_SECONDS * self._rate_hz:
            return self.flush()
        return _NOTHING

    def flush(self) -> Float32:
        phrase = self._held
        spoken = self._in_phrase
        self._held = phrase[:0]
        self._in_phrase = False
        if not spoken or len(phrase) < _SHORTEST_PHRASE_SECONDS * self._rate_hz:
            return _NOTHING
        return self._synth.synthesize(phrase, **self._options).samples
