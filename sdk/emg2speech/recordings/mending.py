"""Put each sample back at its own time, with a straight line through those that were lost."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emg2speech.arrays import Float64, Indices
from emg2speech.errors import RecordingError
from emg2speech.recordings import limits
from emg2speech.recordings.recording import Recording
from emg2speech.recordings.timestamps import implied_rate_hz, in_order, lost_before

LONG_GAP_SECONDS = 0.1  # From here on, a gap is silent.
MOST_LOST_SHARE = 0.1  # In shorter gaps.
_FEWEST_EMPTY_CHANNELS = 3  # With fewer, a row of zeros may be chance.
_RATE_TOLERANCE = 0.03


@dataclass(frozen=True)
class Mended:
    samples: Float64
    long_gaps: tuple[tuple[int, int], ...] = ()  # (start, stop) in `samples`.
    notes: tuple[str, ...] = ()


def empty_rows(samples: Float64) -> NDArray[np.bool_]:
    """Amplifiers mark a lost sample with zero, or with NaN, in every channel."""
    first = samples[:, 0]
    empty: NDArray[np.bool_] = np.isnan(first)
    empty[empty] = np.isnan(samples[empty]).all(axis=1)
    if samples.shape[1] >= _FEWEST_EMPTY_CHANNELS:
        zero = first == 0
        empty[zero] = ~samples[zero].any(axis=1)
    return empty


def fill_in(channel: Float64, is_known: NDArray[np.bool_]) -> None:
    """In place, draw a straight line through each run of values that are not known. One at either end is level."""
    lost = np.flatnonzero(~is_known)
    channel[lost] = np.interp(lost, np.flatnonzero(is_known), channel[is_known])


def mended(recording: Recording, samples: Float64, rate_hz: float) -> Mended:
    """`samples` are the recording's, as (samples, channels)."""
    empty = empty_rows(samples)
    has_clock = recording.timestamps is not None or recording.sample_numbers is not None
    if empty.all() or not (has_clock or empty.any()) or len(samples) < 2:
        return Mended(samples)
    rows, places, witness = _places(recording, samples, rate_hz)
    length = places[-1] + 1
    limits.check_duration(length / rate_hz, recording.name)
    limits.check_shape(int(length), samples.shape[1], recording.name)
    moved = len(samples) - len(rows) + np.count_nonzero(np.diff(rows) < 0)
    notes = [f"{recording.name}: {moved:,} rows were repeated or out of order, and were put right."] if moved else []
    kept = ~empty[rows]
    if length == kept.sum():
        return Mended(samples[rows] if moved else samples, notes=tuple(notes))

    whole = places[kept].astype(np.int64)
    edges = np.concatenate([[-1], whole, [int(length)]])
    sizes = np.diff(edges) - 1
    is_long = sizes >= LONG_GAP_SECONDS * rate_hz
    _refuse_heavy_loss(recording.name, sizes[~is_long].sum(), len(whole))
    long_gaps = tuple((int(edges[index]) + 1, int(edges[index + 1])) for index in np.flatnonzero(is_long))
    source = witness if length > len(rows) else "empty rows"
    first_seconds = (edges[np.flatnonzero(sizes)[0]] + 1) / rate_hz
    fate = "Long gaps are silent" if long_gaps else "They were interpolated"
    lost = f"{sizes.sum():,} lost samples, from the {source}"
    notes.append(f"{recording.name}: {lost}, the first at {first_seconds:.2f} s. {fate}.")
    return Mended(_filled(samples[rows[kept]], whole, int(length)), long_gaps, tuple(notes))


def _filled(samples: Float64, places: Indices, length: int) -> Float64:
    """`length` rows, with `samples` at their `places`."""
    out = np.empty((length, samples.shape[1]), order="F")
    is_known = np.zeros(length, bool)
    is_known[places] = True
    for column, channel in zip(out.T, samples.T, strict=True):
        column[places] = channel
        fill_in(column, is_known)
    return out


def _places(recording: Recording, samples: Float64, rate_hz: float) -> tuple[Indices, Float64, str]:
    """The rows in order, the place of each, and what showed the gaps between them."""
    numbers = _one_a_row(recording.sample_numbers, np.int64, samples, recording.name)
    seconds = _one_a_row(recording.timestamps, np.float64, samples, recording.name)
    rows, places = in_order(seconds, numbers, samples, recording.name)
    if seconds is None or len(rows) < 2:
        return rows, places.astype(np.float64), "sample index"
    seconds = seconds[rows]
    if recording.overrules_timestamps:
        seconds *= (implied_rate_hz(seconds, places) or rate_hz) / rate_hz
    lost = lost_before(seconds, places, rate_hz)
    mended_places = places + np.cumsum(np.concatenate([[0], lost]))
    if not recording.overrules_timestamps:
        _refuse_other_rate(recording.name, seconds, implied_rate_hz(seconds, mended_places) or rate_hz, rate_hz)
    return rows, mended_places, "timestamps" if lost.any() else "sample index"


def _one_a_row(values: NDArray[Any] | None, kind: type, samples: Float64, name: str) -> NDArray[Any] | None:
    if values is not None and (np.shape(values) != (len(samples),) or not np.isfinite(values).all()):
        raise RecordingError(f"{name} has {len(samples)} samples. Give it one finite timestamp or number for each.")
    return None if values is None else np.asarray(values, kind)


def _refuse_other_rate(name: str, seconds: Float64, timed_hz: float, rate_hz: float) -> None:
    # In a short recording, one bunch more or less shows in the rate.
    bunch_share = np.percentile(np.diff(seconds), 99) * rate_hz / len(seconds)
    if abs(timed_hz / rate_hz - 1) > _RATE_TOLERANCE + min(2 * bunch_share, 0.1):
        raise RecordingError(
            f"{name} would be taken at {rate_hz:g} Hz, but its timestamps show about {timed_hz:.0f} Hz. "
            "State its true rate with --rate."
        )


def _refuse_heavy_loss(name: str, lost: int, kept: int) -> None:
    share = lost / (lost + kept)
    if share > MOST_LOST_SHARE:
        raise RecordingError(
            f"{name} has lost {share:.0%} of its samples, and over {MOST_LOST_SHARE:.0%} cannot be mended. "
            "Check the amplifier's link, and record it again."
        )
