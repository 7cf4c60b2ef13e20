"""Convolutions over `Frames` laid out as (batch, features, time). Padded frames count as zeros."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from emg2speech_export.models.layers.carry import Carry, Frames


def centred(inputs: int, outputs: int, kernel: int, *, stride: int = 1, dilation: int = 1) -> nn.Conv1d:
    return nn.Conv1d(inputs, outputs, kernel, stride, dilation * (kernel - 1) // 2, dilation)


def lag_and_past(lag: int, *, size: int, stride: int, left: int) -> tuple[int, int]:
    """For a window with `left` positions of padding, on a stream that is `lag` late.

    The fewest outputs by which to lag so that all that each reads has arrived, and how many positions of the past
    a step then needs. If those are negative, it skips so many of its own.
    """
    late = max(0, (lag + size - 1 - left) // stride)
    return late, late * stride + left - lag


def convolve(conv: nn.Conv1d, x: Frames, carry: Carry) -> Frames:
    """`conv.padding` is how far it looks ahead, so a convolution without padding is causal."""
    stride = conv.stride[0]
    right = int(conv.padding[0])
    left = conv.dilation[0] * (conv.kernel_size[0] - 1) - right
    values = x.masked()
    mask = x.mask
    lag = 0
    if carry.streaming:
        lag, past = lag_and_past(x.lag, size=left + right + 1, stride=stride, left=left)
        wait = past - left
        if wait < 0:
            mask = mask[:, :, -wait:]
        mask = carry.delay(conv, "mask", mask, 2, max(wait, 0))
        values = carry.extend(conv, "input", values, 2, max(past, 0))
        if past < 0:
            values = values[:, :, -past:]
    elif left != right:
        values = carry.extend(conv, "input", values, 2, left, right)
    padding = left if left == right and not carry.streaming else 0
    # With a stride and few inputs, that form's backward pass corrupts memory in PyTorch 2.13 on a CPU.
    if conv.training and stride == 1:
        out = _as_image(conv, values, padding)
    else:
        out = functional.conv1d(values, conv.weight, conv.bias, stride, padding, conv.dilation, conv.groups)
    return Frames(out, mask[:, :, ::stride] if stride > 1 else mask, 2, lag)


def _as_image(conv: nn.Conv1d, values: Tensor, padding: int) -> Tensor:
    """`conv1d` copies features that lie last in memory. `conv2d` takes them as they lie, so a CPU trains faster.

    The stride must be 1.
    """
    image = values[:, :, None]
    weight = conv.weight[:, :, None]
    out = functional.conv2d(image, weight, conv.bias, 1, (0, padding), (1, *conv.dilation), conv.groups)
    return out[:, :, 0]


def upsample(conv: nn.ConvTranspose1d, x: Frames, carry: Carry) -> Frames:
    """A transposed convolution whose padding makes its output `stride` times as long."""
    stride = conv.stride[0]
    padding = int(conv.padding[0])
    values = x.masked()
    mask = x.repeated_mask(stride)
    if not carry.streaming:
        return Frames(conv(values), mask, 2)
    kept = (conv.kernel_size[0] - 1) // stride
    full = functional.conv_transpose1d(carry.extend(conv, "input", values, 2, kept), conv.weight, conv.bias, stride)
    out = full.narrow(2, kept * stride, mask.shape[2])
    return Frames(out, carry.delay(conv, "mask", mask, 2, padding), 2, x.lag * stride + padding)


class _RowDropout(nn.Dropout):
    """On (batch, time, features). A feature is dropped for a whole row, or its neighbours in time would stand in."""

    def forward(self, x: Tensor) -> Tensor:
        return x * super().forward(torch.ones_like(x[:, :1])) if self.training else x


class ConvNextBlock(nn.Module):
    """On (batch, time, features). It looks `ahead` by so many frames, and is causal by default."""

    def __init__(
        self,
        width: int,
        mlp_width: int,
        kernel: int,
        *,
        ahead: int = 0,
        dilation: int = 1,
        dropout: float = 0.0,
        drop_from_rows: bool = False,
    ) -> None:
        super().__init__()
        self.reach = (dilation * (kernel - 1) - ahead, ahead)
        self.conv = nn.Conv1d(width, width, kernel, padding=ahead, dilation=dilation, groups=width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, mlp_width),
            nn.GELU(),
            nn.Linear(mlp_width, width),
            _RowDropout(dropout) if drop_from_rows else nn.Dropout(dropout),
        )

    def forward(self, x: Frames, carry: Carry) -> Frames:
        return carry.add(self, "", x, convolve(self.conv, x.transposed(), carry).transposed().map(self.mlp))
