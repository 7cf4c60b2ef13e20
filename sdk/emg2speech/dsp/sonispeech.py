"""Echo profiles as the SoniSpeech data set's own code makes them, in one matrix product for each chirp."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from emg2speech.arrays import Float32, Float64, Floats
from emg2speech.dsp.designs import band_pass
from emg2speech.dsp.sonar import Bands, steady_echoes
from emg2speech.parallel import ONE_CORE, Cores

MARGIN_HZ = 500  # The band-pass is so much wider than the sweep, at each end.
_ORDER = 5
_PACKET = 120  # The samples of each microphone that the glasses send, or lose, at once.
# A product of so many multiplications stays on one BLAS thread. Others would go on spinning on the engines' cores.
_BLOCK_PRODUCTS = 520_000
_EDGE_FRAMES = 3  # How many changes a sound that starts or stops can reach.
_SILENT_BELOW = 1e-12  # Of the loudest frame's power.


class Sonar:
    """A forward Butterworth band-pass, and then each frame's correlation with the chirp that a speaker plays.

    Frames start half a period before the loudest path, and the correlation does not reach into the next frame.
    """

    def __init__(self, chirps: Float64, bands: Bands, bins: range, rate_hz: float) -> None:
        """`chirps` is (speakers, period)."""
        self._period = period = chirps.shape[1]
        self._rate_hz = rate_hz
        self._speakers = len(chirps)
        # A window starts before its frame only as far as the filter needs to settle by the first bin.
        self._lead = max(0, period // 2 - bins.start)
        responses = np.array([_response(band, 4 * period, rate_hz) for band in bands])
        self._matched = responses[:, ::4] * np.fft.rfft(chirps).conj()
        # For each bin, the chirp at that delay and cut off at the frame's end. Then the filter's transpose.
        delayed = np.zeros((len(chirps), len(bins), self._lead + period))
        for column, delay in enumerate(bins):
            delayed[:, column, self._lead + delay :] = chirps[:, : period - delay]
        weights = np.fft.irfft(np.fft.rfft(delayed, 4 * period) * responses[:, None].conj())
        self._matrix = weights[..., : delayed.shape[2]].reshape(-1, delayed.shape[2]).T.astype(np.float32, "C")

    def changes(self, signal: Floats, cores: Cores = ONE_CORE) -> Float32:
        """From (samples, microphones) to (frames, speakers x microphones, bins). Lost packets give zeros."""
        period = self._period
        echoes = steady_echoes(signal, self._matched, period, self._rate_hz)
        loudest = int(np.abs(echoes.real).sum(axis=(0, 1)).argmax())
        first = (loudest - period // 2 - self._lead) % period
        windows = sliding_window_view(signal.T, len(self._matrix), axis=1)[:, first::period]
        microphones, count, _ = windows.shape
        profiles = np.empty((count, self._speakers, microphones, self._matrix.shape[1] // self._speakers), np.float32)
        block_chirps = max(1, _BLOCK_PRODUCTS // self._matrix.size)

        def run(start: int) -> None:
            block = slice(start, start + block_chirps)
            product = windows[:, block].astype(np.float32, "C") @ self._matrix
            profiles[block] = product.reshape(*product.shape[:2], self._speakers, -1).transpose(1, 2, 0, 3)

        cores.for_each(run, range(0, count, block_chirps))
        out = magnitude_changes(profiles.reshape(count, -1, profiles.shape[3]))
        lost = _lost_windows(signal, first + period * np.arange(count), len(self._matrix))
        out[lost[1:] | lost[:-1]] = 0
        return out


def magnitude_changes(profiles: Floats) -> Float32:
    """From each frame to the next."""
    return np.diff(np.abs(profiles), axis=0).astype(np.float32, copy=False)


def without_edges(changes: Floats) -> Floats:
    """Profiles that were made elsewhere leap where their sound starts or stops, by far more than a face moves them."""
    power = np.square(changes, dtype=np.float64).sum(axis=(1, 2))
    silent = np.pad(power <= _SILENT_BELOW * power.max(), _EDGE_FRAMES, constant_values=True)
    is_edge = sliding_window_view(silent, 2 * _EDGE_FRAMES + 1).any(axis=1)
    is_leap = is_edge & (power > 4 * power[~is_edge].max(initial=0)) & ~is_edge.all()
    return np.where(is_leap[:, None, None], 0, changes)


def _response(band_hz: tuple[float, float], size: int, rate_hz: float) -> NDArray[np.complex128]:
    """The band-pass's gain at each frequency of a real FFT."""
    z = np.exp(-2j * np.pi * np.fft.rfftfreq(size))
    gain = np.ones_like(z)
    for b0, b1, b2, a1, a2 in band_pass(min(band_hz) - MARGIN_HZ, max(band_hz) + MARGIN_HZ, _ORDER, rate_hz):
        gain *= (b0 + b1 * z + b2 * z * z) / (1 + a1 * z + a2 * z * z)
    return gain


def _lost_windows(signal: Floats, starts: NDArray[np.integer], size: int) -> NDArray[np.bool_]:
    """Whether each touches a run of zeros as long as a packet. A cut recording may have one at any offset."""
    zeros = np.flatnonzero(signal[:, 0] == 0)
    zeros = zeros[~signal[zeros].any(axis=1)]
    firsts = zeros[: max(0, len(zeros) - _PACKET + 1)]
    runs = firsts[zeros[_PACKET - 1 :] - firsts == _PACKET - 1]
    # The recording's own ends may hold the last of a longer run.
    ends = zeros[(zeros == 0) | (zeros == len(signal) - 1)]
    runs = np.sort(np.concatenate([runs, np.minimum(ends, len(signal) - _PACKET)]))
    return np.searchsorted(runs, starts + size) > np.searchsorted(runs, starts - _PACKET, "right")
