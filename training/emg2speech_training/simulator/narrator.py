"""Speech and phone timings from a Piper voice."""

import json
from functools import cached_property

import numpy as np
import onnx
import onnxruntime
from piper import PiperConfig, PiperVoice, SynthesisConfig

from emg2speech import mel
from emg2speech.audio import Audio
from emg2speech_engines.graph import usable_cores
from emg2speech_engines.onnx_runtime import session_options
from emg2speech_export.language.voices import voice_files
from emg2speech_training.corpora.scripts import is_unspaced
from emg2speech_training.corpora.textgrids import SILENCE, Phone
from emg2speech_training.errors import CorpusError
from emg2speech_training.simulator.articulators import STRESS, TARGETS

DEFAULT_VOICE = "en_US-ljspeech-medium"
_PAUSES = frozenset("^$.,;:!?")
_REST_SAMPLES = 24 * mel.HOP
_PEAK = 0.9
_VARIATION = 0.33  # Half the voice's default. No muscle explains it, so a model can only average it away.


class Narrator:
    """One of Piper's voices, by name. The same seed and the same calls give the same speech.

    A `steady` one has no variation at all, so its speech depends on the text alone.
    """

    def __init__(self, name: str = DEFAULT_VOICE, seed: int = 0, *, steady: bool = False) -> None:
        model, config = voice_files(name)
        settings = json.loads(config.read_bytes())
        self.language: str = settings["language"]["family"]
        onnxruntime.set_seed(seed)
        self._model = onnx.load(model)
        # Piper takes a graph's second output for each symbol's frames. Its own loader would not keep to our cores.
        self._frames = next(node.output[0] for node in self._model.graph.node if node.op_type == "Ceil")
        self._model.graph.output.append(onnx.helper.make_tensor_value_info(self._frames, onnx.TensorProto.FLOAT, None))
        self._piper = PiperVoice(_session(self._model), PiperConfig.from_dict(settings))
        if self._piper.config.sample_rate != mel.SAMPLE_RATE_HZ or self._piper.config.num_speakers > 1:
            raise CorpusError(f"{name} is not one speaker at {mel.SAMPLE_RATE_HZ} Hz. Use a medium or high voice.")
        self._variation = (0.0, 0.0) if steady else (_VARIATION, self._piper.config.noise_w_scale)
        # As quiet as Piper's own pauses. Digital silence would put a cliff in the mel that no muscle explains.
        self._rest = 2e-4 * np.random.default_rng(seed).standard_normal(_REST_SAMPLES, np.float32)

    def speak(self, text: str, *, slowness: float = 1.0) -> tuple[Audio, list[Phone]]:
        """The speech between two short rests, and phones that cover all of it."""
        self._require_readable(text)
        pieces = [self._rest]
        sentences = []
        config = SynthesisConfig(None, slowness, *self._variation)
        for chunk in self._piper.synthesize(text, config, include_alignments=True):
            if chunk.phoneme_alignments is None:
                raise CorpusError(f"Piper gave no phone timings for {text!r}. Use plain text.")
            pieces += [_PEAK * chunk.audio_float_array, self._rest]
            sentences.append([(item.phoneme, int(item.num_samples)) for item in chunk.phoneme_alignments])
        return Audio(np.concatenate(pieces), mel.SAMPLE_RATE_HZ), _phones(sentences, text)

    def mouth(self, text: str, *, slowness: float) -> list[Phone]:
        """The phones alone, in a tenth of the time."""
        self._require_readable(text)
        sentences = []
        scales = np.array([0, slowness, self._variation[1]], np.float32)
        for spelt in filter(None, self._piper.phonemize(text)):
            symbols = [symbol for symbol in spelt if symbol in self._piper.config.phoneme_id_map]
            ids = np.array([self._piper.phonemes_to_ids(symbols)])
            (frames,) = self._timer.run(None, {"input": ids, "input_lengths": [ids.size], "scales": scales})
            # Each symbol is followed by a pad, which shares its time.
            samples = mel.HOP * np.add.reduceat(frames.ravel().astype(int), np.arange(0, ids.size, 2))
            sentences.append(list(zip(["^", *symbols, "$"], samples.tolist(), strict=True)))
        return _phones(sentences, text)

    def _require_readable(self, text: str) -> None:
        """An English voice would say "Chinese letter" for each character."""
        if self.language == "en" and is_unspaced(text):
            raise CorpusError(f"An English voice cannot read {text!r}. Name a voice of that language.")

    @cached_property
    def _timer(self) -> onnxruntime.InferenceSession:
        """The part of the voice's graph that gives each symbol its frames."""
        inputs = [value.name for value in self._model.graph.input]
        return _session(onnx.utils.Extractor(self._model).extract_model(inputs, [self._frames]))


def _session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(model.SerializeToString(), session_options(usable_cores()))


def _phones(sentences: list[list[tuple[str, int]]], text: str) -> list[Phone]:
    symbols = [symbol for sentence in sentences for symbol in (*sentence, ("$", _REST_SAMPLES))]
    phones = phones_from_symbols([("^", _REST_SAMPLES), *symbols])
    if len(phones) == 1:
        raise CorpusError(f"There is nothing to say in {text!r}. Remove that line.")
    return phones


def phones_from_symbols(symbols: list[tuple[str, int]]) -> list[Phone]:
    """Turn (symbol, samples) into phones. Piper also gives time to marks and spaces, which are no sounds."""
    starts: list[tuple[int, str]] = []
    position = 0
    stressed_at = None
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
