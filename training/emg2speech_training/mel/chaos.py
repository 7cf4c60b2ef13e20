"""The two statistics behind the chaos losses, differentiable, for padded (batch, time, channels) sequences.

Each also says which rows are long enough to have one. The others get a finite value with no meaning.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


def lyapunov_exponent(
    x: Tensor, lengths: Tensor, *, dimension: int = 10, theiler: int = 10, horizon: int = 10
) -> tuple[Tensor, Tensor]:
    """Rosenstein's estimate with delay 1: how fast the log distance between near neighbours grows, a frame."""
    span = dimension + horizon
    count = x.shape[1] - span + 1
    if count < 2:
        return 0 * x.sum((1, 2)), torch.zeros_like(lengths, dtype=torch.bool)
    # A squared distance between delay vectors is a sum, along a diagonal, of those between single frames.
    x = x - x[:, :1].detach()
    squares = x.square().sum(2)
    frames = torch.baddbmm(squares[:, :, None] + squares[:, None], x, x.mT, alpha=-2)
    points = torch.arange(count, device=x.device)
    with torch.no_grad():
        embedded = frames[:, :count, :count].clone()
        for shift in range(1, dimension):
            embedded += frames[:, shift : shift + count, shift : shift + count]
        usable = points <= lengths[:, None] - span
        excluded = ~usable[:, None] | ((points[:, None] - points).abs() <= theiler)
        nearest, neighbours = embedded.masked_fill_(excluded, torch.inf).min(2)
        weights = (usable & nearest.isfinite()).to(x.dtype)
    steps = torch.arange(1, span, device=x.device)
    index = (points[:, None] + steps) * x.shape[1] + neighbours[:, :, None] + steps
    along = frames.flatten(1).gather(1, index.flatten(1)).view(index.shape).clamp(min=0)
    log_distances = _log_root(along.unfold(2, dimension, 1).sum(3))
    divergence = (log_distances * weights[:, :, None]).sum(1) / weights.sum(1, keepdim=True).clamp(min=1)
    return _slope(steps[:horizon].to(x.dtype), divergence, torch.ones_like(divergence)), weights.any(1).bool()


def dfa_exponents(x: Tensor, lengths: Tensor, scales: Sequence[int] = (4, 8, 16, 32)) -> tuple[Tensor, Tensor]:
    """Detrended fluctuation analysis, as (batch, channels). A row uses the scales that fit in it."""
    mask = (torch.arange(x.shape[1], device=x.device) < lengths[:, None])[:, None].to(x.dtype)
    x = x.mT * mask
    profile = (x - x.sum(2, keepdim=True) / lengths[:, None, None]).cumsum(2)
    log_fluctuations = []
    for scale in scales:
        windows = profile[:, :, : x.shape[2] // scale * scale].unflatten(2, (x.shape[2] // scale, scale))
        ramp = torch.arange(scale, device=x.device, dtype=x.dtype) - (scale - 1) / 2
        detrend = torch.eye(scale, device=x.device, dtype=x.dtype) - 1 / scale - ramp.outer(ramp) / ramp.dot(ramp)
        whole = mask[:, :, scale - 1 :: scale]
        variance = ((windows @ detrend).square().mean(3) * whole).sum(2) / whole.sum(2).clamp(min=1)
        log_fluctuations.append(_log_root(variance))
    sizes = torch.tensor(scales, device=x.device, dtype=x.dtype)
    fits = (sizes <= lengths[:, None, None]).to(x.dtype)
    return _slope(sizes.log(), torch.stack(log_fluctuations, dim=2), fits), fits.sum((1, 2)) >= 2


def _log_root(squares: Tensor) -> Tensor:
    """Finite on silence, and so is its gradient."""
    return 0.5 * (squares + torch.finfo(squares.dtype).eps).log()


def _slope(x: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    """Of the least-squares line along the last axis."""
    centred = weights * (x - (weights * x).sum(-1, keepdim=True) / weights.sum(-1, keepdim=True).clamp(min=1))
    return (centred * y).sum(-1) / centred.square().sum(-1).clamp(min=1e-8)
