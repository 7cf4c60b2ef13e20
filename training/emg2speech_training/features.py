"""A corpus's voiced utterances as encoder inputs and their targets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from emg2speech import mel
from emg2speech.arrays import Float32, Float64
from emg2speech.conditioning import filtered, samples_of
from emg2speech.health import faulty_channels
from emg2speech.preprocessing import (
    CausalFrame,
    Frame,
    HighPass,
    InputSpec,
    Notch,
    Preprocessing,
    SoftClip,
    amplitude,
)
from emg2speech.recording import Recording
from emg2speech_training.alignment import SILENCE, Phone, read_phones
from emg2speech_training.corpus import Corpus, Utterance
from emg2speech_training.errors import CorpusError

NO_PHONE = -100
_UNRELIABLE_SHARE = 0.05  # Of the utterances.
_LARGEST_MISMATCH_SECONDS = 0.25


@dataclass(frozen=True)
class Example:
    utterance: Utterance
    emg: Float32  # (frames, samples a frame, channels)
    mel: Float32  # (frames, bins)
    phones: NDArray[np.int64]  # (frames,), NO_PHONE where there is no alignment


@dataclass(frozen=True)
class Features:
    input: InputSpec
    preprocessing: Preprocessing
    phones: tuple[str, ...]
    examples: Sequence[Example]


def extract(corpus: Corpus, *, causal: bool) -> Features:
    """Read every voiced row but the test rows, and fit the gain and the phone set to them."""
    spec = _input_spec(corpus)
    rate_hz = spec.sample_rate_hz
    steps = Preprocessing(causal=causal, filters=(Notch(up_to_hz=min(Notch().up_to_hz, rate_hz / 2)), HighPass()))

    faults: Counter[int] = Counter()
    loaded = corpus.read_voiced(lambda row: _read(corpus, row, spec, steps, faults))
    unreliable = tuple(sorted(channel for channel, count in faults.items() if count > _UNRELIABLE_SHARE * len(loaded)))
    level = float(np.median([amplitude(signal) for signal, _, _ in loaded.values()]))
    steps = msgspec.structs.replace(steps, features=(CausalFrame() if causal else Frame(), SoftClip(gain=1 / level)))
    labels = (*sorted({phone.label for _, _, phones in loaded.values() for phone in phones} - {SILENCE}), SILENCE)
    examples = []
    for row, (signal, log_mel, phones) in loaded.items():
        emg = steps.frames(signal, rate_hz=rate_hz)
        count = min(len(emg), len(log_mel))
        examples.append(Example(row, emg[:count], log_mel[:count], _frame_labels(phones, labels, count)))
    return Features(
        msgspec.structs.replace(spec, amplitude=level, unreliable_channels=unreliable), steps, labels, examples
    )


def _input_spec(corpus: Corpus) -> InputSpec:
    if not corpus.utterances:
        raise CorpusError(f"{corpus.folder} has no rows.")
    first = next((row for row in corpus.utterances if row.split != "test"), corpus.utterances[0])
    shape = Recording.load(corpus.folder / first.emg).samples.shape
    rig = {key: value for key, value in msgspec.structs.asdict(corpus.rig).items() if key != "language"}
    try:
        return msgspec.convert(rig | {"channels": min(shape) if len(shape) == 2 else 1}, InputSpec)
    except msgspec.ValidationError as error:
        raise CorpusError(f"{corpus.folder}'s settings or its {first.emg} cannot be used: {error}.") from error


def _read(
    corpus: Corpus, row: Utterance, spec: InputSpec, steps: Preprocessing, faults: Counter[int]
) -> tuple[Float64, Float32, list[Phone]]:
    recording, model = Recording.load(corpus.folder / row.emg), "the corpus's first row"
    signal = filtered(recording, spec, steps, model=model)
    faults.update(faulty_channels(samples_of(recording, spec, model)).keys())
    speech = corpus.speech(row)
    emg_seconds, audio_seconds = len(signal) / spec.sample_rate_hz, len(speech) / mel.SAMPLE_RATE_HZ
    if abs(emg_seconds - audio_seconds) > _LARGEST_MISMATCH_SECONDS:
        raise ValueError(f"its EMG lasts {emg_seconds:.2f} s but its audio {audio_seconds:.2f} s (check the rate)")
    return signal, mel.log_mel(speech), read_phones(corpus.folder / row.alignment) if row.alignment else []


def _frame_labels(phones: Sequence[Phone], labels: Sequence[str], count: int) -> NDArray[np.int64]:
    out = np.full(count, NO_PHONE)
    for start, end, label in phones:
        out[round(start * mel.FRAME_RATE_HZ) : round(end * mel.FRAME_RATE_HZ)] = labels.index(label)
    return out
