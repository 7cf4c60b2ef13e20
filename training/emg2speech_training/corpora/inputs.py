"""What a corpus's recordings are like, as a model states it."""

from collections.abc import Mapping, Sequence

import msgspec

from emg2speech.preprocessing import (
    Filtered,
    InputSpec,
    Preprocessing,
    Reading,
    has_channels,
    with_readings,
    with_what_it_states,
)
from emg2speech.recordings import time_first
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.errors import CorpusError, refuse_bad_rows

_WIDEST_RATIO = 30  # In eleven EMG-UKA sessions, every row is within about 1.5 times its session's median.
_WIDEST_CHANNEL_DB = 45  # Neighbouring units are 60 dB apart.
_LARGEST_MISMATCH_SECONDS = 0.25


def input_spec(corpus: Corpus, rows: Sequence[Utterance], initial: InputSpec | None = None) -> InputSpec:
    """The first row that has a file settles the channels. Rows that differ are reported with the bad rows.

    If it has those of the `initial` model, they are read in that model's order.
    """
    first = corpus.load(next((row for row in rows if (corpus.folder / row.emg).exists()), rows[0]))
    rig = {key: value for key, value in msgspec.to_builtins(corpus.rig).items() if key != "language"}
    if initial and initial.channel_names and has_channels(first, initial.channel_names):
        rig["channel_names"] = initial.channel_names
    channels = len(rig.get("channel_names", ())) or time_first(first.samples).shape[1]
    try:
        return with_what_it_states(msgspec.convert(rig | {"channels": channels}, InputSpec), first)
    except msgspec.ValidationError as error:
        raise CorpusError(f"{corpus.folder}'s settings cannot be used: {error}.") from error


def require_same_length(**seconds: float) -> None:
    """Of a row's files, such as `EMG=2.5, audio=2.6`."""
    if max(seconds.values()) - min(seconds.values()) > _LARGEST_MISMATCH_SECONDS:
        first, *others = seconds
        rest = " and ".join(f"its {name} {seconds[name]:.2f} s" for name in others)
        raise ValueError(f"its {first} lasts {seconds[first]:.2f} s but {rest} (check the rate)")


def reading_text(filtered: Filtered, spec: InputSpec, preprocessing: Preprocessing) -> str:
    """For the cache, beside the row's features."""
    return msgspec.json.encode(Reading.of(filtered, spec, preprocessing)).decode()


def calibrated_on(
    corpus: Corpus, spec: InputSpec, preprocessing: Preprocessing, texts: Mapping[Utterance, str]
) -> InputSpec:
    """A row or a channel far from the others is in another unit, or had a loose lead."""
    readings = {row: msgspec.json.decode(text, type=Reading) for row, text in texts.items()}
    measured = with_readings(spec, preprocessing, list(readings.values()))
    usual = measured.amplitude or 0
    problems = []
    for row, reading in readings.items():
        drift = reading.drift(measured, preprocessing)
        if not usual / _WIDEST_RATIO <= reading.amplitude <= usual * _WIDEST_RATIO:
            problems.append(
                f"{row.emg}: its level is {reading.amplitude:.3g}, where the usual one is {usual:.3g} (check its unit)"
            )
        elif drift and max(map(abs, drift.channels_db.values())) > _WIDEST_CHANNEL_DB:
            problems.append(f"{row.emg}: some of its channels are far from their usual level (check their units)")
    refuse_bad_rows(corpus.folder, problems)
    return measured
