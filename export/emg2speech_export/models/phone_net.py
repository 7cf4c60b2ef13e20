"""Our encoder for words: a few small convolutional networks, whose scores for each state of each phone are averaged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from emg2speech_export.models.config import check_sizes
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_export.models.layers.convolution import ConvNextBlock, convolve

_FIRST_KERNEL = 5
_FILTER_TAPS = 12
_FILTER_STRIDE = 2
_QUIETEST = 0.02
_SUMMARY_WIDTH = 16
_NEIGHBOUR_WIDTH = 64


@dataclass(frozen=True, kw_only=True)
class PhoneNetConfig:
    family: Literal["phone-net"] = "phone-net"  # A word model.
    rows: int = 8  # One for each electrode. The corpus decides it.
    columns: int = 16  # The features of an electrode. The preprocessing decides it.
    summary_columns: int = 0  # How many of those describe the whole recording. The preprocessing decides it.
    sample_columns: int = 0  # How many of those are samples. The preprocessing decides it.
    outputs: int = 80  # The scores of a frame. The phones decide it.
    neighbours: int = 0  # The phones that a state may be next to, or 0. The recipe's `neighbour_weight` decides it.
    filters: int = 64  # Learned across electrodes and time, on the samples.
    width: int = 128  # Of each layer.
    layers: int = 5  # Each is a convolution over time and a small perceptron.
    kernel: int = 7  # The frames that each convolution reads. It must be odd.
    dilation: int = 2  # The layers spread their kernels by 1, 2 and so on up to this, and then start again.
    members: int = 1  # Networks that train side by side, and whose scores are averaged.
    dropout: float = 0.1  # The share of each layer's features that training drops.

    @property
    def states(self) -> int:
        return self.outputs // (self.neighbours or 1)

    @property
    def parts(self) -> list[int]:
        """The columns that change with time, those of the summary, and the samples."""
        return [self.columns - self.summary_columns - self.sample_columns, self.summary_columns, self.sample_columns]

    def __post_init__(self) -> None:
        check_sizes(self.rows, self.columns, self.outputs, self.width, self.layers, self.kernel, self.members)
        check_sizes(self.filters, self.dilation, self.parts[0])
        if not self.kernel % 2:
            raise ValueError("kernel must be odd")
        if not 0 <= self.dropout < 1:
            raise ValueError("dropout must be at least 0 and below 1")


class Parts(NamedTuple):
    """Each but the mask is (batch, time, rows, its columns)."""

    changing: Tensor
    summary: Tensor
    samples: Tensor
    mask: Tensor


class _Filters(nn.Module):
    """Each muscle reaches the electrodes in its own proportions and with its own delays, which a filter can learn."""

    def __init__(self, config: PhoneNetConfig) -> None:
        super().__init__()
        self.conv = nn.Conv2d(config.rows, config.filters, (1, _FILTER_TAPS), (1, _FILTER_STRIDE), bias=False)

    def forward(self, samples: Tensor) -> Tensor:
        """(batch, time, rows, samples) to each filter's level, at about 0 ± 1."""
        if self.training:  # As one product, it is several times faster on a CPU.
            rows = samples.shape[2]
            taps = samples.transpose(2, 3).flatten(2).unfold(2, _FILTER_TAPS * rows, _FILTER_STRIDE * rows)
            levels = functional.linear(taps, self.conv.weight.permute(0, 2, 3, 1).flatten(1)).abs().mean(2).float()
        else:
            levels = self.conv(samples.transpose(1, 2)).abs().mean(3).transpose(1, 2)
        result: Tensor = 2 * (levels + _QUIETEST).log() + 2.5
        return result


class _Neighbours(nn.Module):
    """If a frame is in the first half of a phone, which phone came before. In the second half, which comes next."""

    def __init__(self, config: PhoneNetConfig) -> None:
        super().__init__()
        self.frame = nn.Linear(config.width, _NEIGHBOUR_WIDTH)
        self.states = nn.Parameter(torch.randn(config.states, _NEIGHBOUR_WIDTH) / 2)
        self.out = nn.Linear(_NEIGHBOUR_WIDTH, config.neighbours)

    def forward(self, hidden: Tensor, states: Tensor | None = None) -> Tensor:
        """Logits for each frame's own state, or else (batch, time, states, neighbours) for every state."""
        x = self.frame(hidden)
        x = x[:, :, None] + self.states if states is None else x + functional.embedding(states, self.states).to(x.dtype)
        logits: Tensor = self.out(functional.gelu(x))
        return logits


class Member(nn.Module):
    def __init__(self, config: PhoneNetConfig) -> None:
        super().__init__()
        width = config.width
        self.filters = _Filters(config) if config.sample_columns else None
        features = config.rows * config.parts[0] + (config.filters if self.filters else 0)
        self.first = nn.Conv1d(features, width, _FIRST_KERNEL, padding=_FIRST_KERNEL // 2)
        self.day: nn.Module | None = None
        if config.summary_columns:
            scales_and_shifts = nn.Linear(_SUMMARY_WIDTH, 2 * width)
            nn.init.zeros_(scales_and_shifts.weight)
            summary = nn.Linear(config.rows * config.summary_columns, _SUMMARY_WIDTH)
            self.day = nn.Sequential(summary, nn.Tanh(), scales_and_shifts)
        self.blocks = nn.ModuleList(_block(config, 1 + index % config.dilation) for index in range(config.layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, config.states))
        self.neighbours = _Neighbours(config) if config.neighbours else None

    @property
    def input_layers(self) -> list[nn.Module]:
        """Those that depend on where the electrodes are."""
        return [layer for layer in (self.filters, self.first, self.day) if layer]

    def forward(self, parts: Parts, noise: float = 0) -> tuple[Tensor, Tensor]:
        """Each state's log-probability, and what the neighbours are read from."""
        x = parts.changing.flatten(2)
        if self.filters:
            x = torch.cat([x, self.filters(parts.samples)], dim=2)
        if noise:
            x = x + noise * torch.randn_like(x)
        x = convolve(self.first, Frames(x, parts.mask).transposed(), Carry()).transposed().values
        if self.day:
            scale, shift = self.day(parts.summary.flatten(2)).chunk(2, dim=2)
            x = x * (1 + scale) + shift
        x = functional.gelu(x)
        for block in self.blocks:
            x = block(Frames(x, parts.mask), Carry()).values
        hidden = self.head[0](x)
        logits = self.head[1](hidden)
        return (logits.float() if self.training else logits).log_softmax(2), hidden


class PhoneNet(nn.Module):
    # Dividing by these turns probabilities into the likelihoods that a search needs.
    log_prior: Tensor
    neighbour_log_prior: Tensor
    neighbour_shares: Tensor  # How much a state's neighbour counts in its score.
    summary_mean: Tensor
    summary_scale: Tensor

    def __init__(self, config: PhoneNetConfig) -> None:
        super().__init__()
        self.config = config
        self.members = nn.ModuleList(Member(config) for _ in range(config.members))
        self.register_buffer("log_prior", torch.zeros(config.states))
        if config.neighbours:
            self.register_buffer("neighbour_log_prior", torch.zeros(config.states, config.neighbours))
            self.register_buffer("neighbour_shares", torch.zeros(config.states, 1))
        if config.summary_columns:
            self.register_buffer("summary_mean", torch.zeros(config.rows, config.summary_columns))
            self.register_buffer("summary_scale", torch.ones(config.rows, config.summary_columns))

    @property
    def networks(self) -> list[Member]:
        return [member for member in self.members if isinstance(member, Member)]

    @property
    def context_frames(self) -> tuple[int, int]:
        reach = sum(int(conv.padding[0]) for conv in self.members[0].modules() if isinstance(conv, nn.Conv1d))
        return reach, reach

    def parts_of(self, features: Frames) -> Parts:
        """(batch, time, rows, columns), with the summary brought to about 0 ± 1."""
        changing, summary, samples = features.values.split(self.config.parts, dim=3)
        if self.config.summary_columns:
            summary = (summary - self.summary_mean) * self.summary_scale
        return Parts(changing, summary, samples, features.mask)

    def forward(self, features: Frames, carry: Carry) -> Frames:
        parts = self.parts_of(features)
        states, hidden = zip(*(member(parts) for member in self.members), strict=True)
        scores = _mean(states) - self.log_prior
        logits = [member.neighbours(x) for member, x in zip(self.networks, hidden, strict=True) if member.neighbours]
        if logits:
            evidence = _mean(logits).log_softmax(3) - self.neighbour_log_prior
            scores = (scores[:, :, :, None] + self.neighbour_shares * evidence).flatten(2)
        return Frames(scores, features.mask)


def _block(config: PhoneNetConfig, dilation: int) -> ConvNextBlock:
    return ConvNextBlock(
        config.width,
        2 * config.width,
        config.kernel,
        ahead=config.kernel // 2 * dilation,
        dilation=dilation,
        dropout=config.dropout,
        drop_from_rows=True,
    )


def _mean(tensors: Sequence[Tensor]) -> Tensor:
    return sum(tensors[1:], tensors[0]) / len(tensors)
