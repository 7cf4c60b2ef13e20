"""The framing that word models read: what the muscles and the skin do, what kind of day it is, and the samples."""

from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from emg2speech.arrays import Float32, Floats
from emg2speech.parallel import ONE_CORE, Cores
from emg2speech.preprocessing.envelopes import TINY, Columns, Envelopes, bands_and_correlations, relative_level

_HOP = 12  # The signal is resampled so that a hop has so many samples: 600 Hz, for 20 ms.
_WINDOW = 32
_SIGNAL_ABOVE_HZ = 2
_MUSCLE_ABOVE_HZ = 30
# The skin moves at the pace of sounds, syllables and words. Each is a band, in Hz.
_SOUNDS_HZ = (2, 16)
_SYLLABLES_HZ = (1, 10)
_WORDS_HZ = (0.3, 3)
_RIDGE = 0.02  # Keeps whitening from magnifying the difference of two like electrodes.


class Activity(Envelopes, frozen=True, kw_only=True, tag="activity"):
    """For each electrode, the `columns`. It does its own filtering, so it needs no filter before it.

    Only the summary depends on an electrode's contact, and nothing on its gain.
    """

    SLOW: ClassVar[int] = 3

    def columns(self, channels: int) -> Columns:
        shared = super().columns(channels).shared
        return Columns(self.BANDS + 1, self.SLOW, shared, summary=self.BANDS + 1 + shared, samples=_WINDOW)

    def __call__(self, signal: Floats, rate_hz: float, cores: Cores = ONE_CORE) -> Float32:
        window, hop = self.sizes(rate_hz)
        if len(signal) < window:
            return np.empty((0, *self.frame_shape(signal.shape[1])), np.float32)
        centres = round(window / 2 / hop * _HOP) + _HOP * np.arange((len(signal) - window) // hop + 1)
        own_hz = rate_hz * _HOP / hop
        band = _Bands(signal, rate_hz, own_hz)

        def windows(track: Float32) -> Float32:
            padded = np.pad(track, ((_WINDOW // 2, _WINDOW // 2 + 1), (0, 0)), "reflect")
            return sliding_window_view(padded, _WINDOW, axis=0)[centres]

        steady = band(_SIGNAL_ABOVE_HZ)
        samples = windows(_unit(steady))
        powers, correlations = bands_and_correlations(samples, own_hz, highest_hz=min(rate_hz, own_hz) / 2)
        own_power = np.square(windows(_whitened(band(_MUSCLE_ABOVE_HZ)))) @ np.hanning(_WINDOW).astype(np.float32)
        sounds = band(*_SOUNDS_HZ)
        slow = np.stack([_unit(sounds), _unit(_whitened(band(*_SYLLABLES_HZ))), _unit(band(*_WORDS_HZ))], axis=2)

        slow_share = sounds.var(axis=0) / (steady.var(axis=0) + TINY)
        spectrum = np.log(np.column_stack([powers.mean(axis=0), slow_share]) + 1e-4)
        usual = np.average(
            correlations, axis=0, weights=np.broadcast_to(own_power[:, :, None] + TINY, correlations.shape)
        )
        summary = np.concatenate([spectrum - spectrum.mean(axis=1, keepdims=True), usual], axis=1)
        parts = [
            relative_level(np.dstack([powers, own_power])),
            2 * np.arcsinh(slow[centres.clip(max=len(slow) - 1)]),
            2 * (correlations - correlations.mean(axis=0)),
            np.broadcast_to(summary, (len(centres), *summary.shape)),
            samples,
        ]
        return np.concatenate(parts, axis=2, dtype=np.float32)


class _Bands:
    """Zero-phase filters on a recording and its mirror image, at another rate.

    A filter that starts from the first sample takes that sample's noise for an offset, and drowns the first word.
    """

    def __init__(self, signal: Floats, rate_hz: float, own_hz: float) -> None:
        self._count = max(1, round(len(signal) * own_hz / rate_hz))
        centred = (signal - signal.mean(axis=0)).T
        spectrum = np.fft.rfft(np.hstack([centred, centred[:, ::-1]]))[:, : self._count + 1]
        self._spectrum = spectrum.astype(np.complex64)
        self._hz = np.arange(spectrum.shape[1], dtype=np.float32) * np.float32(rate_hz / 2 / len(signal))

    def __call__(self, low_hz: float, high_hz: float = np.inf) -> Float32:
        """(samples, channels), as through second-order Butterworth filters, forward and back."""
        gain = self._hz**4 / (self._hz**4 + low_hz**4) / (1 + (self._hz / high_hz) ** 4)
        there_and_back = np.fft.irfft(self._spectrum * gain, 2 * self._count)
        return there_and_back[:, : self._count].T.astype(np.float32, copy=False)


def _unit(track: Float32) -> Float32:
    scaled: Float32 = track / (track.std(axis=0) + TINY)
    return scaled


def _whitened(track: Float32) -> Float32:
    """Each electrode without what the others pick up too."""
    track = _unit(track)
    powers, axes = np.linalg.eigh(track.T @ track / len(track))
    white: Float32 = track @ (axes / np.sqrt(powers + _RIDGE) @ axes.T)
    return white
