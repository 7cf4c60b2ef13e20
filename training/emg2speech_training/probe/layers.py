"""How well a linear map predicts each channel's power from each layer of a speech model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from emg2speech import Audio, mel
from emg2speech.arrays import Floats
from emg2speech_training.corpora.inputs import require_same_length
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.ctc.speech_model import FRAME_RATE_HZ, SpeechModel
from emg2speech_training.probe.chance import AgainstChance, shuffles
from emg2speech_training.probe.signals import Signals

FEWEST_SENTENCES = 21  # The seven that are held out have 5040 orders, which is enough to tell a figure from chance.
_HELD_OUT_ONE_IN = 3
_RIDGE_PER_FEATURE = 4
_POINTS = 256  # Each sentence is stretched to this length, so that any two can be compared.


@dataclass(frozen=True)
class LayerMap:
    """Each correlation is a mean over the held-out sentences, and over the channels unless it is one's own."""

    speech_model: str
    training_sentences: int
    held_out_sentences: int
    layers: list[float]  # From layer 0.
    best_layer: int
    best: AgainstChance  # Each shuffle has its own best layer, so choosing one does not flatter it.
    channels: dict[str, AgainstChance]  # At the best layer.
    mel: float  # From the log-mel spectrogram, in place of a layer.


@dataclass(frozen=True)
class _Sentence:
    power: Floats  # (frames, channels)
    sources: list[Floats]  # Each layer and then the log-mel, as (frames, width).


def sentences_with_speech(signals: Signals, rows: Sequence[Utterance], minutes: float) -> dict[Utterance, Audio]:
    """One row for each sentence, drawn at random until they last so long."""
    corpus = signals.corpus
    rows = [*{row.key: row for row in rows if row.mode == "voiced" and row.audio}.values()]
    speech: dict[Utterance, Audio] = {}
    seconds = 0.0
    for index in np.random.default_rng(0).permutation(len(rows)):
        if seconds >= 60 * minutes and len(speech) >= FEWEST_SENTENCES:
            break
        row = rows[index]
        speech[row] = Audio(corpus.read_each([row], corpus.speech)[row], mel.SAMPLE_RATE_HZ)
        seconds += speech[row].duration_seconds
    return speech


def map_layers(signals: Signals, speech: dict[Utterance, Audio], speech_model: str) -> LayerMap:
    model = SpeechModel(speech_model)
    read = signals.corpus.read_each([*speech], lambda row: _sentence(signals, row, speech[row], model))
    sentences = [*read.values()]
    count = len(sentences) // _HELD_OUT_ONE_IN
    held_out = sentences[:count]
    training = sentences[count:]

    *layers, from_mel = (_correlations(training, held_out, source) for source in range(len(training[0].sources)))
    pairs = np.stack(layers)
    own = np.arange(count)
    matched = pairs[..., own, own].mean(axis=-1)  # (layers, channels)
    shuffled = np.stack([pairs[..., own, order].mean(axis=-1) for order in shuffles(count)])
    by_layer = matched.mean(axis=1)
    best = int(by_layer.argmax())
    return LayerMap(
        speech_model=speech_model,
        training_sentences=len(training),
        held_out_sentences=count,
        layers=by_layer.tolist(),
        best_layer=best,
        best=AgainstChance.of(by_layer[best], shuffled.mean(axis=2).max(axis=1)),
        channels={
            name: AgainstChance.of(matched[best, channel], shuffled[:, best, channel])
            for channel, name in enumerate(signals.channel_names)
        },
        mel=float(from_mel[:, own, own].mean()),
    )


def _sentence(signals: Signals, row: Utterance, speech: Audio, model: SpeechModel) -> _Sentence:
    """At the power's frames."""
    power = signals.power(row)
    require_same_length(EMG=len(power) / signals.power_rate_hz, audio=speech.duration_seconds)
    times = np.arange(len(power)) / signals.power_rate_hz

    def at_times(frames: Floats, rate_hz: float) -> Floats:
        return frames.take(np.rint(times * rate_hz).astype(int), axis=0, mode="clip")

    layers = [at_times(layer, FRAME_RATE_HZ) for layer in model.layers(speech)]
    return _Sentence(power, [*layers, at_times(mel.log_mel(speech.samples), mel.FRAME_RATE_HZ)])


def _correlations(training: Sequence[_Sentence], held_out: Sequence[_Sentence], source: int) -> Floats:
    """(channels, sentences, sentences): of what is predicted for each held-out sentence with the power of each."""
    features = np.concatenate([sentence.sources[source] for sentence in training], dtype=np.float32)
    regression = make_pipeline(StandardScaler(), Ridge(_RIDGE_PER_FEATURE * features.shape[1]))
    regression.fit(features, np.concatenate([sentence.power for sentence in training]))
    predicted = [regression.predict(sentence.sources[source].astype(np.float32)) for sentence in held_out]
    actual = [sentence.power for sentence in held_out]
    correlations: Floats = _unit_traces(predicted) @ _unit_traces(actual).mT
    return correlations


def _unit_traces(traces: Sequence[Floats]) -> Floats:
    """(channels, sentences, points), each centred and of length 1. A flat one is all zeros."""
    stretched = [trace.reshape(len(trace), -1)[np.arange(_POINTS) * len(trace) // _POINTS] for trace in traces]
    centred = np.stack(stretched, dtype=np.float64).transpose(2, 0, 1)
    centred -= centred.mean(axis=2, keepdims=True)
    scaled: Floats = centred / np.maximum(np.linalg.norm(centred, axis=2, keepdims=True), 1e-9)
    return scaled
