"""The two custom operators in PyTorch. Each call becomes one ONNX node on export, and one kernel on CUDA."""

import logging
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from emg2speech_engines.operators import DOMAIN, MASKED_LOGIT, QUERY_BLOCK


def activate(x: Tensor, *, lyric: bool) -> Tensor:
    return x * x.abs() if lyric else functional.silu(x)


def selective_scan(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    d: Tensor,
    z: Tensor,
    state: Tensor,
    *,
    lyric: bool,
) -> tuple[Tensor, Tensor]:
    """Mamba's recurrence, with its softplus, skip and gate. Returns the output and the last state.

    x, dt, z: (batch, time, inner). b, c: (batch, time, states). a: (states, inner). d: (inner,).
    state: (batch, states, inner).
    """
    if torch.onnx.is_in_onnx_export():
        out, last = torch.onnx.ops.symbolic_multi_out(
            f"{DOMAIN}::SelectiveScan",
            (x, dt, a, b, c, d, z, state),
            {"lyric": int(lyric)},
            dtypes=(x.dtype, state.dtype),
            shapes=(x.shape, state.shape),
            version=1,
        )
        return out, last
    if _takes_kernels(x):
        return scan_kernel(x, dt, a, b, c, d, z, state, lyric=lyric)
    if x.is_cuda and not dt.requires_grad:  # Its backward pass would hold every pass in memory.
        return scan_by_doubling(x, dt, a, b, c, d, z, state, lyric=lyric)
    fused = _mamba_ssm_scan(x.device) if x.is_cuda else None
    if fused and not state.any():
        return scan_by_mamba_ssm(fused, x, dt, a, b, c, d, z, lyric=lyric)
    step = functional.softplus(dt)
    time_first = (tensor.transpose(0, 1).contiguous() for tensor in (step, step * x, b, c))
    read, last = _Recurrence.apply(*time_first, a, state)  # type: ignore[no-untyped-call]
    return (read.transpose(0, 1) + d * x) * activate(z, lyric=lyric), last


def scan_by_doubling(*inputs: Tensor, lyric: bool) -> tuple[Tensor, Tensor]:
    """Plain PyTorch's best scan on a GPU: a logarithmic number of passes, each over all of time."""
    x, dt, a, b, c, d, z, state = inputs
    span = functional.softplus(dt).unsqueeze(2)
    sums = span * x.unsqueeze(2) * b.unsqueeze(3)
    for power in range((x.shape[1] - 1).bit_length()):
        shift = (0, 0, 0, 0, 2**power, -(2**power))
        sums = sums + (span * a).exp() * functional.pad(sums, shift)
        span = span + functional.pad(span, shift)
    states = sums + (span * a).exp() * state.unsqueeze(1)
    read = (states * c.unsqueeze(3)).sum(2)
    return (read + d * x) * activate(z, lyric=lyric), states[:, -1]


class _Recurrence(torch.autograd.Function):
    """h = exp(step a) h + b drive, read out through c. Autograd over the loop would be several times slower."""

    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        step, drive, b, c, a, first = inputs
        decay = (step.unsqueeze(2) * a).exp_()
        states = b.unsqueeze(3) * drive.unsqueeze(2)
        previous = first
        for state, factor in zip(states, decay, strict=True):
            previous = state.addcmul_(factor, previous)
        ctx.save_for_backward(*inputs, decay, states)
        return (c.unsqueeze(2) @ states).squeeze(2), previous.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        step, drive, b, c, a, first, decay, states = ctx.saved_tensors
        to_read = gradients[0].contiguous()
        to_last = gradients[1]
        to_states = c.unsqueeze(3) * to_read.unsqueeze(2)
        to_states[-1] += to_last
        rows = to_states.unbind()
        factors = decay.unbind()
        for time in range(len(rows) - 1, 0, -1):
            rows[time - 1].addcmul_(factors[time], rows[time])
        to_exponent = to_states * decay
        to_first = to_exponent[0].clone()
        to_exponent[0] *= first
        to_exponent[1:] *= states[:-1]
        return (
            (to_exponent * a).sum(2),
            (b.unsqueeze(2) @ to_states).squeeze(2),
            (drive.unsqueeze(2) @ to_states.mT).squeeze(2),
            (to_read.unsqueeze(2) @ states.mT).squeeze(2),
            to_exponent.mul_(step.unsqueeze(2)).sum((0, 1)),
            to_first,
        )


def windowed_attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor, table: Tensor, *, left: int, right: int, scale: float
) -> Tensor:
    """Query i attends to keys i to i + left + right, which already include their context.

    q: (batch, time, heads, size). k, v: (batch, time + left + right, groups, size). mask: the keys' first two
    axes. table: (heads, left + right + 1, size). The logit is scale * q·k + q·table[key - query].
    """
    if torch.onnx.is_in_onnx_export():
        return torch.onnx.ops.symbolic(
            f"{DOMAIN}::WindowedAttention",
            (q, k, v, mask, table),
            {"left": left, "right": right, "scale": scale},
            dtype=q.dtype,
            shape=q.shape,
            version=1,
        )
    if _takes_kernels(q):
        return attention_kernel(q, k, v, mask, table, scale=scale)
    return attention_in_torch(q, k, v, mask, table, scale=scale)


def attention_in_torch(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, table: Tensor, *, scale: float) -> Tensor:
    time = q.shape[1]
    groups = k.shape[2]
    block = min(time, QUERY_BLOCK)
    span = block + table.shape[1] - 1
    extra = -time % block

    def windows(x: Tensor, size: int) -> Tensor:
        """(batch, groups, heads a group, blocks, features, size)"""
        padded: Tensor = functional.pad(x, (0, 0, 0, 0, 0, extra)).transpose(1, 2).unflatten(1, (groups, -1))
        return padded.unfold(3, size, block)

    queries = windows(q, block).mT
    # Rows one longer than the span shift by one when read back at the span's length: a band matrix.
    relative = queries @ table.unflatten(0, (groups, -1)).unsqueeze(2).mT
    band = functional.pad(
        relative.float() if q.dtype == torch.half else relative, (0, block), value=MASKED_LOGIT
    ).flatten(-2)[..., : block * span]
    absent = (1 - functional.pad(mask, (0, extra))).unfold(1, span, block) * MASKED_LOGIT
    logits = (queries * scale) @ windows(k, span) + band.unflatten(-1, (block, span))
    out: Tensor = (logits + absent[:, None, None, :, None]).softmax(-1).to(v.dtype) @ windows(v, span).mT
    return out.flatten(3, 4).flatten(1, 2)[:, :, :time].transpose(1, 2)


def scan_kernel(*inputs: Tensor, lyric: bool) -> tuple[Tensor, Tensor]:
    from emg2speech_engines.kernels import scan

    x, _, a, *_, state = given = [tensor.contiguous() for tensor in inputs]
    out = torch.empty_like(x)
    last = torch.empty_like(state)
    scan.plan(batch=len(x), time=x.shape[1], a_shape=a.shape, lyric=lyric)(given, (out, last))
    return out, last


def attention_kernel(*inputs: Tensor, scale: float) -> Tensor:
    from emg2speech_engines.kernels import attention

    q, k, *_, table = given = [tensor.to(inputs[0].dtype).contiguous() for tensor in inputs]
    out = torch.empty_like(q)
    launch = attention.plan(batch=len(q), time=q.shape[1], groups=k.shape[2], table_shape=table.shape, scale=scale)
    launch(given, (out,))
    return out


def _takes_kernels(x: Tensor) -> bool:
    """The kernels have no backward pass, so training uses the PyTorch forms."""
    return x.is_cuda and not torch.is_grad_enabled() and _kernels_launch(x.device)


@cache
def _kernels_launch(device: torch.device) -> bool:
    """Triton imports without the C compiler and Python.h that its first launch needs."""

    def launch() -> None:
        scan_kernel(*_tiny_scan(device), lyric=False)

    return _works("Triton", launch)


def scan_by_mamba_ssm(scan: Callable[..., Any], *inputs: Tensor, lyric: bool) -> tuple[Tensor, Tensor]:
    """Its kernel has a backward pass, but starts only from zero and knows only SiLU, so the gate is left out of it."""
    x, dt, a, b, c, d, z = inputs
    read, last = scan(
        *(tensor.mT.contiguous() for tensor in (x, dt, a, b, c)), d, delta_softplus=True, return_last_state=True
    )
    return read.mT * activate(z, lyric=lyric), last.mT


@cache
def _mamba_ssm_scan(device: torch.device) -> Callable[..., Any] | None:
    """mamba-ssm can import without its CUDA extension, and then fail at the call."""

    def theirs() -> Callable[..., Any]:
        scan: Callable[..., Any] = import_module("mamba_ssm.ops.selective_scan_interface").selective_scan_fn
        return scan

    def launch() -> None:
        scan_by_mamba_ssm(theirs(), *_tiny_scan(device)[:-1], lyric=False)

    return theirs() if find_spec("mamba_ssm") and _works("mamba-ssm", launch) else None


def _tiny_scan(device: torch.device) -> list[Tensor]:
    ranks = (3, 3, 2, 3, 3, 1, 3, 3)
    return [torch.zeros((1,) * rank, device=device) for rank in ranks]


def _works(library: str, launch: Callable[[], None]) -> bool:
    try:
        launch()
    except Exception as error:  # A compiler's, a loader's or a missing extension's.
        logging.getLogger("emg2speech").warning("%s cannot run, so slower PyTorch code does: %s", library, error)
        return False
    return True
