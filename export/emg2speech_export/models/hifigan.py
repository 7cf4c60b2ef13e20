"""The HiFi-GAN generator, with weight norm folded. Its parameters have the authors' names."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import torch
from torch import nn
from torch.nn import functional

from emg2speech import mel
from emg2speech_export.models.config import check_sizes
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_export.models.layers.convolution import centred, convolve, upsample

_OUTER_KERNEL = 7
_activate = partial(functional.leaky_relu, negative_slope=0.1)


@dataclass(frozen=True, kw_only=True)
class HifiGanConfig:
    """The generator's part of the authors' `config.json`."""

    resblock: Literal["1", "2"]
    upsample_rates: tuple[int, ...]
    upsample_kernel_sizes: tuple[int, ...]
    upsample_initial_channel: int
    resblock_kernel_sizes: tuple[int, ...]
    resblock_dilation_sizes: tuple[tuple[int, ...], ...]

    def __post_init__(self) -> None:
        dilations = [dilation for sizes in self.resblock_dilation_sizes for dilation in sizes]
        check_sizes(self.upsample_initial_channel, *self.upsample_rates, *self.resblock_kernel_sizes, *dilations)
        hop = math.prod(self.upsample_rates)
        if hop != mel.HOP:
            raise ValueError(f"it makes {hop} samples a frame, not {mel.HOP}")
        if any(k < s or (k - s) % 2 for s, k in zip(self.upsample_rates, self.upsample_kernel_sizes, strict=True)):
            raise ValueError("each upsampling kernel must exceed its rate by an even number")
        if any(k % 2 == 0 for k, _ in zip(self.resblock_kernel_sizes, self.resblock_dilation_sizes, strict=True)):
            raise ValueError("the residual blocks' kernels must be odd")


class ResidualBlock(nn.Module):
    """For each dilation, a skip around two convolutions (type 1) or around one (type 2)."""

    def __init__(self, kind: str, width: int, kernel: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        dilated = [centred(width, width, kernel, dilation=dilation) for dilation in dilations]
        self.branches: list[tuple[nn.Conv1d, ...]]
        if kind == "1":
            plain = [centred(width, width, kernel) for _ in dilations]
            self.convs1 = nn.ModuleList(dilated)
            self.convs2 = nn.ModuleList(plain)
            self.branches = list(zip(dilated, plain, strict=True))
        else:
            self.convs = nn.ModuleList(dilated)
            self.branches = [(conv,) for conv in dilated]
        self.reach = sum(int(conv.padding[0]) for branch in self.branches for conv in branch)

    def forward(self, x: Frames, carry: Carry) -> Frames:
        for index, branch in enumerate(self.branches):
            y = x
            for conv in branch:
                y = convolve(conv, y.map(_activate), carry)
            x = carry.add(self, f"waiting{index}", x, y)
        return x


class HifiGan(nn.Module):
    def __init__(self, config: HifiGanConfig, inputs: int = mel.BINS) -> None:
        """Inside a VITS voice, its `inputs` are not mel bins."""
        super().__init__()
        self.config = config
        width = config.upsample_initial_channel
        self.conv_pre = centred(inputs, width, _OUTER_KERNEL)
        self.levels: list[tuple[nn.ConvTranspose1d, list[ResidualBlock]]] = []
        shapes = list(zip(config.resblock_kernel_sizes, config.resblock_dilation_sizes, strict=True))
        for rate, kernel in zip(config.upsample_rates, config.upsample_kernel_sizes, strict=True):
            up = nn.ConvTranspose1d(width, width // 2, kernel, rate, (kernel - rate) // 2)
            width //= 2
            self.levels.append((up, [ResidualBlock(config.resblock, width, *shape) for shape in shapes]))
        self.ups = nn.ModuleList(up for up, _ in self.levels)
        self.resblocks = nn.ModuleList(block for _, blocks in self.levels for block in blocks)
        self.conv_post = centred(width, 1, _OUTER_KERNEL)

    @property
    def context_frames(self) -> tuple[int, int]:
        """How far one output frame reaches, left and right."""
        reach = _OUTER_KERNEL // 2
        for up, blocks in reversed(self.levels):
            reach += max(block.reach for block in blocks) + int(up.padding[0])
            reach = math.ceil(reach / up.stride[0])
        reach += _OUTER_KERNEL // 2
        return reach, reach

    def forward(self, log_mel: Frames, carry: Carry) -> Frames:
        """(batch, frames, mel.BINS) to (batch, frames, mel.HOP)."""
        x = convolve(self.conv_pre, log_mel.transposed(), carry)
        for up, blocks in self.levels:
            source = upsample(up, x.map(_activate), carry)
            x = blocks[0](source, carry)
            for block in blocks[1:]:
                x = carry.add(block, "total", x, block(source, carry))
            x = replace(x, values=x.values / len(blocks))
        # The authors' last activation has PyTorch's default slope, 0.01.
        x = convolve(self.conv_post, x.map(functional.leaky_relu), carry).map(torch.tanh)
        wait = -x.lag % mel.HOP
        audio = carry.delay(self, "audio", x.values, 2, wait).flatten(1).unflatten(1, (-1, mel.HOP))
        lag = (x.lag + wait) // mel.HOP
        return Frames(audio, carry.delay(self, "mask", log_mel.mask, 1, lag), 1, lag)
