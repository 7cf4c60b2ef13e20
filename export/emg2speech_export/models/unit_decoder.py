"""Our small streaming decoder from units to mel. One network times the units, and another draws their frames."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from emg2speech import mel
from emg2speech_export.models.config import check_sizes
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_export.models.layers.convolution import ConvNextBlock


@dataclass(frozen=True, kw_only=True)
class UnitDecoderConfig:
    # How far each block looks ahead. A stream waits for their sums.
    AHEAD_UNITS: ClassVar[tuple[int, ...]] = (2, 1, 0, 0)
    AHEAD_FRAMES: ClassVar[tuple[int, ...]] = (2, 2, 1, 1)
    DROPOUT: ClassVar[float] = 0.0

    units: int = 100  # How many units it reads. The encoder decides it.
    width: int = 160  # The number of features in each block.
    kernel: int = 7  # How many units or frames one block reads.

    def __post_init__(self) -> None:
        check_sizes(self.units, self.width, self.kernel - max(self.AHEAD_UNITS + self.AHEAD_FRAMES))


@dataclass(frozen=True, kw_only=True)
class VoiceConfig(UnitDecoderConfig):
    """Its units are phones. It gets a whole sentence at once, and learns from minutes of speech and not hours."""

    AHEAD_UNITS: ClassVar[tuple[int, ...]] = (2, 2, 2)
    AHEAD_FRAMES: ClassVar[tuple[int, ...]] = (2, 2, 2, 2)
    DROPOUT: ClassVar[float] = 0.15

    family: Literal["voice"] = "voice"  # It marks the recipe as a voice's.
    width: int = 128  # The number of features in each block.
    kernel: int = 5  # The phones or frames that a block reads.


class _Stack(nn.Module):
    def __init__(self, config: UnitDecoderConfig, aheads: tuple[int, ...]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            ConvNextBlock(config.width, 2 * config.width, config.kernel, ahead=ahead, dropout=config.DROPOUT)
            for ahead in aheads
        )
        self.norm = nn.LayerNorm(config.width)

    def through(self, x: Frames, carry: Carry) -> Frames:
        for block in self.blocks:
            x = block(x, carry)
        return x.map(self.norm)


class Timing(_Stack):
    def __init__(self, config: UnitDecoderConfig) -> None:
        super().__init__(config, config.AHEAD_UNITS)
        self.embedding = nn.Embedding(config.units, config.width)
        self.duration = nn.Linear(config.width, 1)

    def forward(self, units: Frames, carry: Carry) -> Frames:
        """(batch, units, 1) to each unit's features, and last its duration in mel frames."""
        x = self.through(units.map(lambda values: self.embedding(values.squeeze(2).long())), carry)
        return x.map(lambda values: torch.cat([values, (self.duration(values) + 1).clamp(max=5).exp()], dim=2))


class Drawing(_Stack):
    mel_mean: Tensor
    mel_std: Tensor

    def __init__(self, config: UnitDecoderConfig) -> None:
        super().__init__(config, config.AHEAD_FRAMES)
        self.projection = nn.Linear(config.width + 2, config.width)
        self.head = nn.Linear(config.width, mel.BINS)
        self.register_buffer("mel_mean", torch.zeros(mel.BINS))
        self.register_buffer("mel_std", torch.ones(()))

    def forward(self, frames: Frames, carry: Carry) -> Frames:
        """From each frame's unit, as `Timing` gave it, and how far through that unit the frame is."""
        features, duration, place = frames.values.split([self.head.in_features, 1, 1], dim=2)
        x = self.projection(torch.cat([features, (duration.abs() + 1).log(), 4 * place], dim=2))
        return self.through(Frames(x, frames.mask), carry).map(lambda x: self.head(x) * self.mel_std + self.mel_mean)


class UnitDecoder(nn.Module):
    def __init__(self, config: UnitDecoderConfig) -> None:
        super().__init__()
        self.config = config
        self.timing = Timing(config)
        self.drawing = Drawing(config)
