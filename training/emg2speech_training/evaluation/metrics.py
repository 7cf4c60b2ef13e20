"""How close speech is to a recording of the same sentence. Everything here is at `RATE_HZ`."""

import warnings

import numpy as np
import pesq
import pystoi
import soxr
import torch
from scipy.fft import dct
from torchmetrics.functional.audio import scale_invariant_signal_distortion_ratio

from emg2speech import mel
from emg2speech.arrays import Float32, Floats
from emg2speech_training.dtw import warp

RATE_HZ = 16000
_FFT_SIZE = 512
_HOP = 128
_CEPSTRA = slice(1, 14)  # Without the level.


def post_vocoder_alignment(speech: Float32, target: Float32) -> Float32:
    """CS-ETS's alignment: warp the speech's STFT frames onto the target's, by the cosine of their magnitudes."""
    ours = _stft(speech)
    theirs = _stft(target)
    our_directions = torch.nn.functional.normalize(ours.abs(), dim=0)
    their_directions = torch.nn.functional.normalize(theirs.abs(), dim=0)
    costs = 1 - their_directions.T @ our_directions
    path = warp(costs[None], torch.tensor([theirs.shape[1]]), torch.tensor([ours.shape[1]]))[0]
    warped: Float32 = torch.istft(
        ours[:, path], _FFT_SIZE, _HOP, window=torch.hann_window(_FFT_SIZE), length=len(target)
    ).numpy()
    return warped


def scores(speech: Float32, target: Float32) -> dict[str, float]:
    """Both start together. The speech is brought to the target's length and level. NaN where a measure has no value."""
    speech = np.pad(speech[: len(target)], (0, max(0, len(target) - len(speech))))
    speech = speech * np.float32(np.linalg.norm(target) / (np.linalg.norm(speech) + 1e-12))
    log_ratio = 2 * ((_stft(speech).abs() + 1e-5) / (_stft(target).abs() + 1e-5)).log10()
    cepstral_distances = np.square(_cepstra(speech) - _cepstra(target)).sum(axis=1)
    return {
        "stoi": _stoi(speech, target),
        "pesq": _pesq(speech, target),
        "lsd": log_ratio.square().mean(0).sqrt().mean().item(),
        "mcd": float(10 / np.log(10) * np.sqrt(2 * cepstral_distances).mean()),
        "si_sdr": scale_invariant_signal_distortion_ratio(torch.from_numpy(speech), torch.from_numpy(target)).item(),
    }


def _cepstra(samples: Float32) -> Floats:
    log_mel = mel.log_mel(soxr.resample(samples, RATE_HZ, mel.SAMPLE_RATE_HZ))
    cepstra: Floats = dct(log_mel)[:, _CEPSTRA] / (2 * mel.BINS)
    return cepstra


def _stft(samples: Float32) -> torch.Tensor:
    window = torch.hann_window(_FFT_SIZE)
    return torch.stft(
        torch.from_numpy(samples), _FFT_SIZE, _HOP, window=window, pad_mode="constant", return_complex=True
    )


def _stoi(speech: Float32, target: Float32) -> float:
    # Given under 0.4 s of speech, pystoi warns and returns a placeholder.
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        try:
            return float(pystoi.stoi(target, speech, RATE_HZ))
        except RuntimeWarning:
            return np.nan


def _pesq(speech: Float32, target: Float32) -> float:
    try:
        return float(pesq.pesq(RATE_HZ, target, speech))
    except (pesq.PesqError, ValueError):
        return np.nan
