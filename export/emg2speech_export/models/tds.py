"""Gowda, Comstock and Miller's causal encoder of time-depth separable blocks, from EMG features to CTC scores."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from emg2speech_export.models.config import check_sizes
from emg2speech_export.models.layers.carry import Carry, Frames

_ROLLS = (-1, 0, 1)


@dataclass(frozen=True, kw_only=True)
class TdsConfig:
    family: Literal["tds"] = "tds"  # The kind of network.
    rows: int = 31  # Of a frame: one for each electrode. The corpus decides it.
    columns: int = 31  # The features in each row. The preprocessing decides it.
    channels: int = 24  # Of each block's convolution over time.
    width: int = 16  # The features in each channel. A block has channels x width of them.
    blocks: int = 4  # How many blocks, each a convolution and an MLP.
    kernel: int = 14  # The frames that one convolution reads: the present one and those before it.
    bottleneck: int = 512  # The features that the two heads read.
    outputs: tuple[int, ...] = (101, 41)  # The units and the phones, each with CTC's blank. The targets decide them.
    dropout: float = 0.0  # The share of each MLP's output that training drops.

    def __post_init__(self) -> None:
        check_sizes(self.rows, self.columns, self.channels, self.width, self.blocks, self.kernel - 1, self.bottleneck)
        check_sizes(*self.outputs)
        if not 0 <= self.dropout < 1:
            raise ValueError("dropout must be at least 0 and below 1")


class TdsBlock(nn.Module):
    def __init__(self, config: TdsConfig) -> None:
        super().__init__()
        size = config.channels * config.width
        self.conv = nn.Conv2d(config.channels, config.channels, (1, config.kernel))
        self.conv_norm = nn.LayerNorm(size)
        self.mlp = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, size), nn.Dropout(config.dropout))
        self.mlp_norm = nn.LayerNorm(size)

    def forward(self, x: Tensor, carry: Carry) -> Tensor:
        """(batch, time, channels x width)"""
        image = self._with_history(x, carry).unflatten(2, (self.conv.in_channels, -1)).transpose(1, 2)
        mixed = functional.conv2d(image, self.conv.weight.mT, self.conv.bias).relu()
        x = self.conv_norm(x + mixed.transpose(1, 2).flatten(2))
        result: Tensor = self.mlp_norm(x + self.mlp(x))
        return result

    def _with_history(self, x: Tensor, carry: Carry) -> Tensor:
        """Before the first frame stand copies of it."""
        kept = self.conv.kernel_size[1] - 1
        past = carry.read(self, "input", x, (x.shape[0], kept, x.shape[2]))
        seen = carry.read(self, "seen", x, (x.shape[0], 1, 1))
        extended = torch.cat([past + (1 - seen) * x[:, :1], x], dim=1)
        carry.write(self, "input", extended.narrow(1, x.shape[1], kept))
        carry.write(self, "seen", torch.ones_like(seen))
        return extended


class Tds(nn.Module):
    def __init__(self, config: TdsConfig) -> None:
        super().__init__()
        self.config = config
        size = config.channels * config.width
        self.norm = nn.BatchNorm2d(config.rows)
        self.projection = nn.Linear(config.rows * config.columns, size)
        self.blocks = nn.ModuleList(TdsBlock(config) for _ in range(config.blocks))
        self.post = nn.Sequential(nn.LayerNorm(size), nn.GELU(), nn.Linear(size, config.bottleneck), nn.GELU())
        self.heads = nn.ModuleList(nn.Linear(config.bottleneck, outputs) for outputs in config.outputs)

    def forward(self, features: Frames, carry: Carry) -> Frames:
        """(batch, time, rows, columns) to each head's log-probabilities, side by side."""
        x = self.norm(features.values.transpose(1, 2)).transpose(1, 2).flatten(2)
        # An electrode may sit one place out. Rolling the weights back is the same as rolling the rows, and is free.
        weights = self.projection.weight.unflatten(1, (self.config.rows, -1))
        rolled = torch.cat([weights.roll(-roll, 1).flatten(1) for roll in _ROLLS])
        first, *others = (
            functional.linear(x, rolled, self.projection.bias.repeat(len(_ROLLS))).relu().chunk(len(_ROLLS), 2)
        )
        x = sum(others, first) / len(_ROLLS)
        for block in self.blocks:
            x = block(x, carry)
        x = self.post(x)
        return Frames(torch.cat([head(x).log_softmax(2) for head in self.heads], dim=2), features.mask)
