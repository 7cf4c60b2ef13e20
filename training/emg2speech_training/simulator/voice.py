"""Speech and phone timings from a Piper voice."""

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from emg2speech import mel
from emg2speech.audio import Audio
from emg2speech_training.alignment import SILENCE, Phone
from emg2speech_training.errors import CorpusError
from emg2speech_training.simulator.articulators import STRESS, TARGETS

_REPOSITORY = "rhasspy/piper-voices"
_MODEL = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_PAUSES = frozenset("^$.,;:!?")
_REST_SAMPLES = 24 * mel.HOP
_PEAK = 0.9
_VARIATION = 0.33  # Half the voice's default. No muscle explains it, so a model can only average it away.


class Voice:
    """Piper's `en_US-ljspeech-medium`. The same seed and the same calls give the same speech."""

    def __init__(self, seed: int) -> None:
        try:
            model, config = (hf_hub_download(_REPOSITORY, name) for name in (_MODEL, f"{_MODEL}.json"))
        except OSError as error:
            raise CorpusError(f"Cannot download the Piper voice from {_REPOSITORY}: {error}") from error
        onnxruntime.set_seed(seed)
        # With alignments, Piper exposes the graph's `/Ceil_output_0`: frames per symbol.
        self._piper = PiperVoice.load(model, config, include_alignments=True)
        # As quiet as Piper's own pauses. Digital silence would put a cliff in the mel that no muscle explains.
        self._rest = 2e-4 * np.random.default_rng(seed).standard_normal(_REST_SAMPLES, np.float32)

    def speak(self, text: str, *, slowness: float) -> tuple[Audio, list[Phone]]:
        """The speech between two short rests, and phones that cover all of it."""
        pieces, symbols = [self._rest], [("^", _REST_SAMPLES)]
        config = SynthesisConfig(length_scale=slowness, noise_scale=_VARIATION)
        for chunk in self._piper.synthesize(text, config, include_alignments=True):
            if chunk.phoneme_alignments is None:
                raise CorpusError(f"Piper gave no phone timings for {text!r}. Use plain English text.")
            pieces += [_PEAK * chunk.audio_float_array, self._rest]
            symbols += [(item.phoneme, int(item.num_samples)) for item in chunk.phoneme_alignments]
            symbols.append(("$", _REST_SAMPLES))
        phones = phones_from_symbols(symbols)
        if len(phones) == 1:
            raise CorpusError(f"There is nothing to say in {text!r}. Remove that line.")
        return Audio(np.concatenate(pieces), mel.SAMPLE_RATE_HZ), phones


def phones_from_symbols(symbols: list[tuple[str, int]]) -> list[Phone]:
    """Turn (symbol, samples) into phones. Piper also gives time to marks and spaces, which are no sounds."""
    starts: list[tuple[int, str]] = []
    position, stressed_at = 0, None
    for symbol, samples in symbols:
        if symbol == STRESS:
            stressed_at = position
        elif symbol in TARGETS:
            starts.append((position, symbol) if stressed_at is None else (stressed_at, STRESS + symbol))
            stressed_at = None
        elif symbol in _PAUSES and (not starts or starts[-1][1] != SILENCE):
            starts.append((position, SILENCE))
        position += samples
    ends = [start for start, _ in starts[1:]] + [position]
    return [
        Phone(start / mel.SAMPLE_RATE_HZ, end / mel.SAMPLE_RATE_HZ, label)
        for (start, label), end in zip(starts, ends, strict=True)
        if end > start
    ]
