"""A causal source-filter vocoder: a ConvNeXt stack steers harmonics of a pitch, and a shaped noise.

A mel frame's window reaches well past the frame's end, so the network describes the sound at that end.
A frame's samples glide there from the description before. Nothing looks ahead.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from emg2speech import mel
from emg2speech_export.models.config import check_sizes
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_export.models.layers.convolution import ConvNextBlock, convolve
from emg2speech_export.models.layers.oscillators import NOISE_BINS, Harmonics, Noise

_LOWEST_PITCH_HZ = 60
_HIGHEST_PITCH_HZ = 540
_PITCH_BINS = 128
_SILENT_BELOW = 0.15  # The probability of voicing at which the harmonics have faded out.
# Where each harmonic reads the mel, in harmonics: its peak and the valleys beside it.
_PROBES = (-0.5, 0.0, 0.5)


@dataclass(frozen=True, kw_only=True)
class LightVocoderConfig:
    width: int = 160
    layers: int = 4
    kernel: int = 5
    harmonics: int = 64

    def __post_init__(self) -> None:
        check_sizes(self.width, self.layers, self.kernel, self.harmonics)


class Prediction(NamedTuple):
    """Each is (batch, frames, ...)."""

    audio: Tensor
    pitch_logits: Tensor
    voicing_logit: Tensor


class LightVocoder(nn.Module):
    log_pitches: Tensor
    to_noise_bins: Tensor

    def __init__(self, config: LightVocoderConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.conv_in = nn.Conv1d(mel.BINS, width, 3)
        self.blocks = nn.ModuleList(ConvNextBlock(width, 2 * width, config.kernel) for _ in range(config.layers))
        self.norm = nn.LayerNorm(width)
        self.pitch_head = nn.Linear(width, _PITCH_BINS + 1)
        self.envelope_head = nn.Linear(width, mel.BINS)
        self.noise_head = nn.Linear(width, NOISE_BINS)
        self.refine = nn.Sequential(nn.Linear(2 * len(_PROBES) + 2, 24), nn.ReLU(), nn.Linear(24, 1))
        self.harmonics = Harmonics(config.harmonics)
        self.noise = Noise()
        step = math.log(_HIGHEST_PITCH_HZ / _LOWEST_PITCH_HZ) / (_PITCH_BINS - 1)
        self.register_buffer("log_pitches", math.log(_LOWEST_PITCH_HZ) + step * torch.arange(_PITCH_BINS))
        position = _mel_position(torch.arange(NOISE_BINS) * mel.FRAME_RATE_HZ / 2)
        self.register_buffer("to_noise_bins", (1 - (torch.arange(mel.BINS)[:, None] - position).abs()).relu())
        for head in (self.envelope_head, self.noise_head):
            nn.init.zeros_(head.weight)

    def forward(self, log_mel: Frames, carry: Carry) -> Frames:
        """(batch, frames, mel.BINS) to (batch, frames, mel.HOP)."""
        return Frames(self.predict(log_mel, carry).audio.clamp(-1, 1), log_mel.mask)

    def predict(self, log_mel: Frames, carry: Carry, known_pitch_hz: Tensor | None = None) -> Prediction:
        """Training gives the (batch, frames, 1) pitch wherever it is known, and 0 elsewhere."""
        x = convolve(self.conv_in, log_mel.map(lambda m: (m + 5) / 2).transposed(), carry).transposed()
        for block in self.blocks:
            x = block(x, carry)
        features = self.norm(x.values)
        levels = log_mel.values
        pitch_logits, voicing_logit = self.pitch_head(features).split([_PITCH_BINS, 1], dim=2)
        pitch_hz = self.pitch_hz(pitch_logits.detach())
        if known_pitch_hz is not None:
            pitch_hz = known_pitch_hz.where(known_pitch_hz > 0, pitch_hz)

        # Both parts start from the mel itself, so the network only has to learn corrections.
        numbers = torch.arange(1, self.config.harmonics + 1, device=levels.device)
        hz = pitch_hz * numbers
        probes = torch.stack([_read(levels, hz + offset * pitch_hz) for offset in _PROBES], dim=3)
        peak = probes[..., 1:2]
        context = [
            probes - peak,
            carry.previous(self, "probes", probes) - peak,
            (hz / 1000).log().unsqueeze(3),
        ]
        correction = _read(self.envelope_head(features), hz).unsqueeze(3)
        refinement = self.refine(torch.cat([*context, correction], dim=3).clamp(-4, 4))
        log_amplitudes = peak + correction + refinement - 2
        gate = (voicing_logit.sigmoid() - _SILENT_BELOW).relu()
        roll_off = ((mel.TOP_HZ - hz) / 200).clamp(0, 1)
        amplitudes = log_amplitudes.squeeze(3).clamp(max=1).exp() * gate * roll_off
        noise = (levels @ self.to_noise_bins + self.noise_head(features) - 1).clamp(max=3).exp()
        audio = self.harmonics(pitch_hz, amplitudes, gate > 0, carry) + self.noise(noise, carry)
        return Prediction(audio, pitch_logits, voicing_logit)

    def pitch_hz(self, logits: Tensor) -> Tensor:
        """The mean around the likeliest pitch, by a smooth rule: an argmax could flip on a rounding error."""
        probability = logits.softmax(2)
        nearby = probability @ (-((self.log_pitches[:, None] - self.log_pitches) / 0.1).square()).exp()
        weight = probability * nearby.square().square()
        return ((weight * self.log_pitches).sum(2, keepdim=True) / weight.sum(2, keepdim=True)).exp()


def _mel_position(hz: Tensor) -> Tensor:
    """The fractional mel bin that is centred on each frequency."""
    position = mel.to_mels(hz, torch.log) * (mel.BINS + 1) / mel.TOP_MELS - 1
    return position.clamp(0, mel.BINS - 1)


def _read(bins: Tensor, hz: Tensor) -> Tensor:
    position = _mel_position(hz)
    below = position.floor().clamp(max=mel.BINS - 2)
    low = bins.gather(2, below.long())
    high = bins.gather(2, below.long() + 1)
    return low + (position - below) * (high - low)
