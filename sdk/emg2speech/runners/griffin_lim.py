"""A vocoder without weights: fast Griffin-Lim (Perraudin, Balazs and Søndergaard, 2013)."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from emg2speech import mel
from emg2speech.arrays import Float32
from emg2speech_engines.graph import INPUT, OUTPUT, Arrays

_OVERLAP = mel.FFT_SIZE // mel.HOP
_SYNTHESIS_WINDOW = mel.WINDOW * (mel.HOP / np.square(mel.WINDOW).sum())
_MOMENTUM = 0.9
_LOUDEST_LOG_MEL = 5.0  # Above any signal within full scale.


def griffin_lim_context_frames(iterations: int) -> int:
    """Each pass carries a frame's influence only to the frames that overlap it."""
    return (_OVERLAP - 1) * (iterations + 1)


class GriffinLimGraph:
    """Every frame starts from the same phase, so the result does not depend on where a block is cut."""

    sizes: tuple[int, ...] = ()
    batches = True

    def __init__(self, iterations: int) -> None:
        self._iterations = iterations

    def run(self, inputs: Arrays) -> Arrays:
        return {OUTPUT: np.stack([self._invert(log_mel) for log_mel in np.asarray(inputs[INPUT])])}

    def _invert(self, log_mel: Float32) -> Float32:
        """(frames, bins) to (frames, hop)."""
        # einsum rounds each frame alike in any block, which BLAS does not, and the iteration amplifies rounding.
        energy = np.exp(np.minimum(log_mel, _LOUDEST_LOG_MEL))
        magnitude = np.maximum(np.einsum("tm,mf->tf", energy, _inverse_filterbank()), 0)
        spectrum = magnitude * _starting_phase()
        previous = spectrum
        for _ in range(self._iterations):
            consistent = mel.stft(_overlap_add(spectrum))
            spectrum = consistent + _MOMENTUM * (consistent - previous)
            spectrum *= magnitude / (np.abs(spectrum) + 1e-12)
            previous = consistent
        return np.clip(_overlap_add(spectrum)[mel.MARGIN : -mel.MARGIN], -1, 1).reshape(-1, mel.HOP)


def _overlap_add(spectrum: NDArray[np.complex64]) -> Float32:
    parts = (np.fft.irfft(spectrum) * _SYNTHESIS_WINDOW).reshape(len(spectrum), _OVERLAP, mel.HOP)
    out = np.zeros((len(spectrum) + _OVERLAP - 1, mel.HOP), np.float32)
    for index in range(_OVERLAP):
        out[index : index + len(spectrum)] += parts[:, index]
    return out.ravel()


@cache
def _inverse_filterbank() -> Float32:
    bank = mel.filterbank().astype(np.float64)
    return np.linalg.solve(bank.T @ bank, bank.T).astype(np.float32)


@cache
def _starting_phase() -> NDArray[np.complex64]:
    """A chirp, which spreads each frame's energy over its window."""
    bins = np.arange(mel.FFT_SIZE // 2 + 1)
    return np.exp(2j * np.pi * bins**2 / mel.FFT_SIZE).astype(np.complex64)
