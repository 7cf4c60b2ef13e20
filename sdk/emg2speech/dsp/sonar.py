"""FMCW sonar: from microphones that hear repeating chirps to the echoes at each distance."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from emg2speech.arrays import Float32, Float64, Floats
from emg2speech.errors import RecordingError
from emg2speech.parallel import ONE_CORE, Cores

Bands = tuple[tuple[float, float], ...]
Spectra = NDArray[np.complex128]

_EDGE_HZ = 1000  # A band fades over this much, centred on its edge.
_FAINTEST_PEAK = 20  # The direct sound's energy over the median delay's. Noise alone gives about 4.
_BLOCK_CHIRPS = 14  # Products of this size stay on one BLAS thread.


def chirp(band_hz: tuple[float, float], period: int, rate_hz: float) -> Float64:
    """One period of what a speaker plays: a straight sweep from the first frequency to the second."""
    steps = np.arange(period)
    first, last = band_hz
    return np.cos(2 * np.pi * steps * (first + (last - first) * steps / (2 * period)) / rate_hz)


def find_start(signal: Float64, bands: Bands, period: int, rate_hz: float) -> int:
    """The first sample of a chirp in (samples, microphones), as it arrives by the loudest path: the direct one."""
    echoes = steady_echoes(signal, _matched_filters(bands, period, rate_hz, period), period, rate_hz)
    return int(np.square(np.abs(echoes)).sum(axis=(0, 1)).argmax())


def steady_echoes(signal: Floats, filters: Spectra, period: int, rate_hz: float) -> Spectra:
    """The mean chirp through each of `filters`, as (microphones, filters, delays). Its magnitude is the envelope."""
    steady = signal[: len(signal) // period * period].T.reshape(signal.shape[1], -1, period).mean(axis=1)
    echoes = np.fft.ifft(np.fft.rfft(steady)[:, None] * filters, period)
    energy = np.square(np.abs(echoes)).sum(axis=(0, 1))
    if not energy.max() > _FAINTEST_PEAK * np.median(energy):
        raise RecordingError(
            f"No chirps of {1000 * period / rate_hz:g} ms are found in the recording. "
            "Check that the speakers were on, and the sample rate."
        )
    return echoes


def echo_profiles(
    signal: Float64, bands: Bands, period: int, bins: int, rate_hz: float, cores: Cores = ONE_CORE
) -> Float32:
    """(chirps, microphones x bands, bins). Bin k is the echo that arrives k samples after the direct sound."""
    # Each window is two periods, so the band-pass settles on real signal either side of the chirp and its echoes.
    lead = (period - bins) // 2
    first = (find_start(signal, bands, period, rate_hz) - lead) % period
    windows = sliding_window_view(signal.T, 2 * period, axis=1)[:, first::period]
    out = np.empty((windows.shape[1], len(windows), len(bands), bins), np.float32)
    readers = _readers(bands, period, rate_hz, lead, bins)

    def run(start: int) -> None:
        spectra = np.fft.rfft(windows[:, start : start + _BLOCK_CHIRPS].astype(np.float32, "C")).view(np.float32)
        for band, (where, matrix) in enumerate(readers):
            out[start : start + _BLOCK_CHIRPS, :, band] = (spectra[:, :, where] @ matrix).swapaxes(0, 1)

    cores.for_each(run, range(0, len(out), _BLOCK_CHIRPS))
    return out.reshape(len(out), len(windows) * len(bands), bins)


@lru_cache(maxsize=16)
def _readers(bands: Bands, period: int, rate_hz: float, lead: int, bins: int) -> list[tuple[slice, Float32]]:
    """For each band, its part of a spectrum as real numbers, and the matched filter and inverse FFT as one matrix."""
    readers = []
    for gains in _matched_filters(bands, period, rate_hz, 2 * period):
        gains = gains / np.r_[2, np.ones(period - 1), 2] / period
        first, last = np.flatnonzero(gains)[[0, -1]] if gains.any() else (0, 0)
        lines = np.arange(first, last + 1)
        waves = gains[lines] * np.exp(1j * np.pi / period * np.outer(lead + np.arange(bins), lines))
        readers.append((slice(2 * first, 2 * last + 2), waves.conj().astype(np.complex64).view(np.float32).T.copy()))
    return readers


@lru_cache(maxsize=16)
def _matched_filters(bands: Bands, period: int, rate_hz: float, size: int) -> Spectra:
    """(bands, frequencies): the band-pass and the correlation with its chirp, as one."""
    hz = np.fft.rfftfreq(size, 1 / rate_hz)
    filters = []
    for band in bands:
        inside = np.clip(np.minimum(hz - min(band), max(band) - hz) / _EDGE_HZ + 0.5, 0, 1)
        filters.append(np.sin(np.pi / 2 * inside) ** 2 * np.fft.rfft(chirp(band, period, rate_hz), size).conj())
    return np.array(filters)
