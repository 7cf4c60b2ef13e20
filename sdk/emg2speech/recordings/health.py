"""The state of a recording's electrodes: their levels, their hum, and whether they are dead or clipping."""

import numpy as np

from emg2speech.arrays import Float64
from emg2speech.recordings.recording import Recording
from emg2speech.recordings.selection import time_first

_MAINS_WIDTH_HZ = 1.5
_LOWEST_HZ = 5  # Below this is offset and drift.
_SATURATED_SHARE = 0.02
_FEWEST_CLIPPED = 20  # So that the two extremes of a short recording are not taken for clipping.


def as_finite(recording: Recording) -> Float64:
    """(samples, channels), with zeros for NaN and infinity, so that any recording can be measured and drawn."""
    signal: Float64 = np.nan_to_num(time_first(recording.samples).astype(np.float64), posinf=0, neginf=0)
    return signal


def clipped_shares(signal: Float64) -> Float64:
    """For each channel of (samples, channels), the share of samples that sit at its highest or lowest value."""
    counts = np.array([np.count_nonzero((x == x.max()) | (x == x.min())) for x in signal.T])
    shares: Float64 = np.where(counts >= min(_FEWEST_CLIPPED, len(signal)), counts, 0) / len(signal)
    return shares


def faulty_channels(signal: Float64) -> dict[int, str]:
    return {
        index: "flat" if not np.ptp(signal[:, index]) else f"saturated {share:.0%} of the time"
        for index, share in enumerate(clipped_shares(signal))
        if share > _SATURATED_SHARE
    }


def channel_label(recording: Recording, index: int) -> str:
    """A file's own text, with nothing in it that a terminal would obey."""
    name = recording.channel_names[index] if recording.channel_names else str(index)
    return name if name.isprintable() else repr(name)


def findings(recording: Recording, faults: dict[int, str]) -> list[str]:
    return [
        f"{recording.name}: channel {channel_label(recording, index)} is {fault}. Check that electrode."
        for index, fault in faults.items()
    ]


def levels_and_hum(
    signal: Float64, rate_hz: float | None, mains_hz: float | None
) -> tuple[list[float], float | None, list[float | None]]:
    """Each channel's level; the mains frequency, as stated or else the louder of the two; and its share of each."""
    if not rate_hz or not 4 * _LOWEST_HZ < rate_hz < np.inf or len(signal) < 8:
        return (signal - signal[0]).std(axis=0).tolist(), None, [None] * signal.shape[1]
    size = min(len(signal), round(2 * rate_hz))
    window = np.hanning(size)
    hz = np.fft.rfftfreq(size, 1 / rate_hz)
    power = np.zeros((signal.shape[1], len(hz)))
    for spectrum, channel in zip(power, signal.T, strict=True):
        segments = channel[: len(channel) // size * size].reshape(-1, size)
        centred = segments - segments.mean(axis=1, keepdims=True)
        spectrum += np.square(np.abs(np.fft.rfft(centred * window))).mean(axis=0)
    power *= (hz >= _LOWEST_HZ) * 2 / (size * np.square(window).sum())

    def hum(fundamental: float) -> Float64:
        distance_hz = np.abs((hz + fundamental / 2) % fundamental - fundamental / 2)
        near = distance_hz <= max(_MAINS_WIDTH_HZ, 2 * rate_hz / size)
        result: Float64 = power[:, near].sum(axis=1)
        return result

    mains_hz = mains_hz or max((50.0, 60.0), key=lambda candidate: hum(candidate).sum())
    total = power.sum(axis=1)
    return np.sqrt(total).tolist(), mains_hz, (hum(mains_hz) / np.maximum(total, 1e-300)).tolist()
