"""Spectra that gradients can pass through."""

import torch
from torch import Tensor


def power(samples: Tensor, size: int, hop: int) -> Tensor:
    """(batch, samples) to (batch, frames, bins)."""
    spectrum = torch.fft.rfft(samples.unfold(1, size, hop) * torch.hann_window(size, device=samples.device))
    result: Tensor = spectrum.real.square() + spectrum.imag.square() + 1e-9
    return result
