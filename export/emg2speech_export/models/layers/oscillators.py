"""The light vocoder's two sound sources. Each gives the same samples however a stream is cut."""

import math

import torch
from torch import Tensor, nn

from emg2speech import mel
from emg2speech_export.models.layers.carry import Carry

NOISE_BINS = mel.HOP + 1
_NOISE_FRAMES = 101
# Phase is summed in whole ticks. A sum of floats would round differently for each way of cutting the stream.
_TICKS_PER_CYCLE = 2**22


class Harmonics(nn.Module):
    """Sines at the multiples of a pitch."""

    def __init__(self, count: int) -> None:
        super().__init__()
        # Spread starting phases, because sines that all peak together buzz.
        self.offsets: Tensor
        self.register_buffer("offsets", (math.pi * torch.arange(count).square() / (4 * count)) % math.tau)

    def forward(self, pitch_hz: Tensor, amplitudes: Tensor, voiced: Tensor, carry: Carry) -> Tensor:
        """(batch, frames, 1), (batch, frames, count) and (batch, frames, 1) to (batch, frames, mel.HOP)."""
        cycles = pitch_hz / mel.FRAME_RATE_HZ
        before = carry.previous(self, "cycles", cycles * voiced)
        first = before.where(before > 0, cycles)
        last = cycles.where(voiced, first)
        elapsed = torch.arange(1, mel.HOP + 1, device=cycles.device) / mel.HOP
        phase = self._starting_phase((first + last) / 2, voiced, carry) + elapsed * (
            first + elapsed * (last - first) / 2
        )
        numbers = math.tau * torch.arange(1, len(self.offsets) + 1, device=cycles.device)
        sines = torch.addcmul(self.offsets[:, None], numbers[:, None], (phase - phase.floor()).unsqueeze(2)).sin_()
        ends = torch.stack([carry.previous(self, "amplitudes", amplitudes), amplitudes], dim=2) @ sines
        return ends[:, :, 0] + elapsed * (ends[:, :, 1] - ends[:, :, 0])

    def _starting_phase(self, cycles: Tensor, voiced: Tensor, carry: Carry) -> Tensor:
        """In cycles. It restarts whenever the voice stops, so that rounding errors in pitch cannot pile up."""
        ticks = (cycles * _TICKS_PER_CYCLE).round().long()
        carried = carry.read(self, "ticks", cycles, (cycles.shape[0], 1, 1))
        total = carried.long() + ticks.cumsum(1)
        restart = (~voiced).long()
        stretch = restart.cumsum(1)
        slots = torch.cat([torch.zeros_like(total[:, :1]), torch.zeros_like(total)], dim=1)
        at_end = (total - slots.scatter(1, stretch * restart, total * restart).gather(1, stretch)) % _TICKS_PER_CYCLE
        carry.write(self, "ticks", at_end[:, -1:].float())
        return torch.cat([carried, at_end.float()], dim=1)[:, :-1] / _TICKS_PER_CYCLE


class Noise(nn.Module):
    """A loop of noise through a filter that changes with each frame."""

    def __init__(self) -> None:
        super().__init__()
        # Training evens out the loop's chance bursts, so that the output follows the filter closely.
        self.loop = nn.Parameter(torch.randn(_NOISE_FRAMES, mel.HOP))
        angles = math.pi * (torch.arange(NOISE_BINS)[:, None] * torch.arange(2 * mel.HOP) % (2 * mel.HOP)) / mel.HOP
        window = (math.pi * torch.arange(2 * mel.HOP) / (2 * mel.HOP)).sin()
        self.basis: Tensor
        self.register_buffer("basis", torch.cat([angles.cos(), angles.sin()]) * window / mel.HOP**0.5)

    def forward(self, gains: Tensor, carry: Carry) -> Tensor:
        """(batch, frames, NOISE_BINS) to (batch, frames, mel.HOP)."""
        spectra = torch.cat([self.loop, self.loop.roll(-1, 0)], dim=1) @ self.basis.T
        position = carry.read(self, "position", gains, (gains.shape[0], 1)).long()
        index = (position + torch.arange(1, gains.shape[1] + 1, device=gains.device)) % _NOISE_FRAMES
        carry.write(self, "position", index[:, -1:].float())
        rising, falling = (spectra[index] * gains.repeat(1, 1, 2) @ self.basis).chunk(2, dim=2)
        return rising + carry.previous(self, "tail", falling)
