"""A front end that learns only filters, across electrodes and time, and passes on their envelopes.

Muscle activity is noise whose level carries the message. Residual blocks on raw samples must discover that, and
a small corpus is not enough for it.
"""

import torch
from torch import nn
from torch.nn import functional

from emg2speech.mel import SAMPLES_PER_FRAME
from emg2speech_export.models.config import EncoderConfig, FilterBankConfig
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_export.models.layers.convolution import convolve

REACH_FRAMES = 8  # Backward. It reads nothing past the current frame.
_STRIDE = 2
_SLOW_FILTERS = 4  # For each electrode. They follow the skin's movement, so they are not rectified.
_QUIETEST = 0.03


class FilterBank(nn.Module):
    def __init__(self, config: EncoderConfig, bank: FilterBankConfig) -> None:
        super().__init__()
        channels = config.channels
        slow = _SLOW_FILTERS * config.channels
        self.noise = bank.noise
        self.fast = nn.Conv1d(channels, bank.filters, 2 * SAMPLES_PER_FRAME, _STRIDE, bias=False)
        self.slow = nn.Conv1d(channels, slow, 4 * SAMPLES_PER_FRAME, SAMPLES_PER_FRAME, groups=channels, bias=False)
        self.norm = nn.BatchNorm1d(bank.filters + slow)
        self.mix = nn.Conv1d(bank.filters + slow, config.width, 5)

    def forward(self, x: Frames, carry: Carry) -> Frames:
        """(batch, channels, samples) to (batch, width, frames)."""
        slow = convolve(self.slow, x, carry)
        levels = functional.avg_pool1d(convolve(self.fast, x, carry).values.abs(), SAMPLES_PER_FRAME // _STRIDE)
        levels = functional.avg_pool1d(carry.extend(self, "levels", levels, 2, 1), 2, 1)
        features = self.norm(torch.cat([(levels + _QUIETEST).log(), slow.values], dim=1))
        if self.training:
            features = features + self.noise * torch.randn_like(features)
        return convolve(self.mix, Frames(features, slow.mask, 2), carry).map(functional.gelu)
