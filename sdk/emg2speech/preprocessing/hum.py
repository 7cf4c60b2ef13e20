"""Hum that a model's own filters would leave: that of another mains, or its own mains' when it is very strong."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from emg2speech.arrays import Float64, Indices
from emg2speech.dsp import CausalFilter, notch

_MAINS_HZ = (50.0, 60.0)
_HIGHEST_HZ = 500
_ANALYSIS_RATE_HZ = 1200
_SEGMENT_SECONDS = 0.5
_MOST_SEGMENTS = 8
_MOST_VALUES = 40_000
_BESIDE = np.array([-7, -6, -5, -4, -3, 3, 4, 5, 6, 7])  # In bins: clear of the line itself.
# How far lines must stand above their surroundings: one of the lowest to show that there is hum, and then each.
_PROVING_PROMINENCE = 8
_PROVING_HZ = 200
_PROMINENCE = 3
_FAINTEST = 1e-3  # Of the loudest bin. Nothing below this is heard.
_WIDTH_HZ = 2.0
_TUNING_SECONDS = 0.25  # For each phase that is compared with the next.
_TUNING_BLOCKS = 16
_LARGEST_DETUNING = 0.005
_SETTLING_SECONDS = 1.5


def foreign_lines_hz(mains_hz: float, model_mains_hz: float, rate_hz: float) -> list[float]:
    """The multiples of `mains_hz`, but for those that the model's mains has too."""
    return [hz for hz in _multiples_hz(mains_hz, rate_hz) if not _is_multiple(hz, model_mains_hz)]


def measured_lines_hz(samples: Float64, rate_hz: float, model_mains_hz: float, strongest_own: float) -> list[float]:
    """The lines that some channel of (samples, channels) has in every segment, as no muscle does.

    Those of the model's own mains count only if one's amplitude is above `strongest_own`.
    """
    # Only low frequencies matter, so a fast signal is first averaged in runs.
    run = max(1, int(rate_hz / _ANALYSIS_RATE_HZ))
    size = min(len(samples), round(_SEGMENT_SECONDS * rate_hz)) // run
    span = size * run
    if span < _SEGMENT_SECONDS * rate_hz / 2:
        return []
    lines_hz, are_own, bins, window = _analysis(size, rate_hz / run, model_mains_hz)
    if not len(lines_hz):
        return []
    count = min(len(samples) // span, _MOST_SEGMENTS, max(2, _MOST_VALUES // (size * samples.shape[1])))
    starts = np.linspace(0, len(samples) - span, count).astype(int)
    segments = np.stack([_means(samples[start : start + span].T, run) for start in starts])
    segments -= segments.mean(axis=2, keepdims=True)
    peak = max(segments.max(), -segments.min(), 1e-300)
    segments *= window / peak  # To stay in the range of single precision.
    last_bin = bins[-1] + _BESIDE[-1]
    spectra = np.abs(np.fft.rfft(segments.astype(np.float32))[:, :, : last_bin + 1])
    beside = np.sort(spectra[:, :, bins[:, None] + _BESIDE], axis=3)[:, :, :, len(_BESIDE) // 2]
    floor = _FAINTEST * spectra[:, :, bins[0] + _BESIDE[0] :].max(axis=2, keepdims=True).min(axis=0)
    amplitudes = spectra[:, :, bins].min(axis=0)  # (channels, lines)
    prominence = (amplitudes / np.maximum(beside.min(axis=0), floor + 1e-30)).max(axis=0)

    proving = (lines_hz < _PROVING_HZ) & (prominence > _PROVING_PROMINENCE)
    has_foreign = (proving & ~are_own).any()
    has_strong_own = peak * float(amplitudes[:, proving & are_own].max(initial=0)) > strongest_own
    is_proven = np.where(are_own, has_strong_own, has_foreign)
    found: list[float] = lines_hz[is_proven & (prominence > _PROMINENCE)].tolist()
    return found


def settled_notches(lines_hz: list[float], samples: Float64, rate_hz: float) -> CausalFilter:
    """Tuned to the hum of `samples`, and ready for them as if it had long been there. Else they would ring."""
    size = round(_TUNING_SECONDS * rate_hz)
    count = min(len(samples) // size, _TUNING_BLOCKS)
    if count < 2 or not lines_hz:
        return _notches(np.array(lines_hz), rate_hz)
    blocks = samples[: count * size].reshape(count, size, -1)
    tuned_hz = np.array(lines_hz) * (1 + _detuning(np.array(lines_hz), blocks, rate_hz))
    seconds = np.arange(-round(_SETTLING_SECONDS * rate_hz), 1) / rate_hz
    waves = np.exp(2j * np.pi * np.outer(seconds, tuned_hz))
    hum = (waves @ _amplitudes(tuned_hz, samples[: 2 * size], rate_hz)).real
    notches = _notches(tuned_hz, rate_hz)
    notches.push(hum[:-1] - hum[-1] + samples[0])
    return notches


def _means(channels: Float64, run: int) -> Float64:
    return channels if run == 1 else channels.reshape(len(channels), -1, run) @ np.full(run, 1 / run)


def _notches(lines_hz: Float64, rate_hz: float) -> CausalFilter:
    return CausalFilter(*(notch(hz, hz / _WIDTH_HZ, rate_hz) for hz in lines_hz))


def _detuning(lines_hz: Float64, blocks: Float64, rate_hz: float) -> float:
    """As a share of the frequency. Neither the mains nor the amplifier's clock is exact."""
    seconds = blocks.shape[1] / rate_hz
    amplitudes = _amplitudes(lines_hz, blocks, rate_hz)
    turns = (amplitudes[1:] * amplitudes[:-1].conj()).sum(axis=(0, 2)) * np.exp(-2j * np.pi * lines_hz * seconds)
    loudest = np.abs(turns).argmax()
    share = np.angle(turns[loudest]) / (2 * np.pi * seconds * lines_hz[loudest])
    return float(np.clip(share, -_LARGEST_DETUNING, _LARGEST_DETUNING))


def _amplitudes(lines_hz: Float64, samples: Float64, rate_hz: float) -> NDArray[np.complex128]:
    """(..., lines, channels) of (..., samples, channels), with the phase at the first sample."""
    window = np.hanning(samples.shape[-2])
    waves = np.exp(-2j * np.pi * np.outer(lines_hz, np.arange(len(window)) / rate_hz)) * window * 2 / window.sum()
    amplitudes: NDArray[np.complex128] = waves @ (samples - samples.mean(axis=-2, keepdims=True))
    return amplitudes


@lru_cache(8)
def _analysis(size: int, rate_hz: float, model_mains_hz: float) -> tuple[Float64, NDArray[np.bool_], Indices, Float64]:
    """The lines to look for, which are the model's own, their bins, and the window that gives their amplitudes."""
    lines_hz = np.unique([hz for mains_hz in _MAINS_HZ for hz in _multiples_hz(mains_hz, rate_hz)])
    bins = np.rint(lines_hz * size / rate_hz).astype(np.int64)
    inside = bins + _BESIDE[-1] <= size // 2
    are_own = np.array([_is_multiple(hz, model_mains_hz) for hz in lines_hz], bool)
    window = np.hanning(size)
    return lines_hz[inside], are_own[inside], bins[inside], 2 * window / window.sum()


def _multiples_hz(mains_hz: float, rate_hz: float) -> list[float]:
    return [mains_hz * multiple for multiple in range(1, int(min(_HIGHEST_HZ, 0.48 * rate_hz) / mains_hz) + 1)]


def _is_multiple(hz: float, mains_hz: float) -> bool:
    return abs(hz - mains_hz * round(hz / mains_hz)) <= _WIDTH_HZ / 2
