"""The kernels against PyTorch: as the plugins' cubins for correctness, and compiled just in time for speed."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from emg2speech_engines.cuda.gpu import driver_library
from emg2speech_engines.kernels import attention, scan
from emg2speech_engines.kernels.ahead_of_time import compile_kernel
from emg2speech_engines.kernels.launch import Launch
from emg2speech_export.models import operators

_LIMITS = {torch.float32: 1e-4, torch.float16: 5e-3}  # The largest error over the largest value.
_TIMED_FRAMES = 512


@dataclass(frozen=True)
class Case:
    name: str
    launch: Launch
    inputs: Sequence[Tensor]
    expected: Sequence[Tensor]  # In float64.

    def error(self, found: Sequence[Tensor]) -> float:
        pairs = zip(found, self.expected, strict=True)
        return torch.stack([(a.cpu() - b).abs().max() / b.abs().max() for a, b in pairs]).max().item()


def scan_inputs(time: int, inner: int) -> list[Tensor]:
    wide, narrow = (1, time, inner), (1, time, 8)
    x, dt, a, *rest = map(torch.randn, (wide, wide, (8, inner), narrow, narrow, (inner,), wide, (1, 8, inner)))
    return [x, dt - 3, -a.exp(), *rest]


def attention_inputs(time: int, size: int, window: int) -> list[Tensor]:
    q, (k, v) = torch.randn(1, time, 8, size), torch.randn(2, 1, time + window - 1, 4, size)
    mask = (torch.arange(k.shape[1]) >= window // 2).float()[None]
    return [q, k, v, mask, torch.randn(8, window, size) / size]


def cases(lengths: Sequence[int] = (1, 333)) -> Iterator[Case]:
    """The shapes of CGS-ETS and of CS-ETS."""
    torch.manual_seed(0)
    for time in lengths:
        for inner, window, lyric in ((512, 63, True), (768, 199, False)):
            inputs = scan_inputs(time, inner)
            expected = operators.selective_scan(*(x.double() for x in inputs), lyric=lyric)
            yield Case(
                f"scan {inner} x {time}", scan.plan(inputs[0].shape, inputs[2].shape, lyric=lyric), inputs, expected
            )
            for dtype in _LIMITS:
                inputs, scale = [x.to(dtype) for x in attention_inputs(time, inner // 8, window)], (inner // 8) ** -0.5
                wanted = operators.attention_in_torch(*(x.double() for x in inputs), scale=scale)
                launch = attention.plan(inputs[0].shape, inputs[1].shape, scale=scale)
                yield Case(f"attention {inner} x {time} {dtype}", launch, inputs, [wanted])


def check_plugin_kernels() -> dict[str, Any]:
    errors = {case.name: (case.error(_run_as_plugin(case)), _LIMITS[case.inputs[0].dtype]) for case in cases()}
    return {"passed": all(error <= limit for error, limit in errors.values()), "errors_and_limits": errors}


def _run_as_plugin(case: Case) -> list[Tensor]:
    """The cubin through the driver, with TensorRT's argument order, inside a CUDA graph."""
    inputs = [tensor.cuda().contiguous() for tensor in case.inputs]
    outputs = [inputs[0].new_full(tensor.shape, torch.nan) for tensor in case.expected]
    major, minor = torch.cuda.get_device_capability()
    types = [f"fp{8 * tensor.element_size()}" for tensor in (*inputs, *outputs)]
    kernel, driver = compile_kernel(case.launch, types, 10 * major + minor), driver_library()
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    _require(driver.cuModuleLoadData(ctypes.byref(module), kernel.cubin))
    _require(driver.cuModuleGetFunction(ctypes.byref(function), module, kernel.name.encode()))
    before, after = ([ctypes.c_void_p(tensor.data_ptr()) for tensor in side] for side in (inputs, outputs))
    values: list[ctypes.c_void_p | ctypes.c_int32] = [*before, *map(ctypes.c_int32, case.launch.scalars), *after]
    arguments = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph, stream=stream):
        shape = (*case.launch.grid, kernel.threads, 1, 1, kernel.shared_bytes)
        _require(driver.cuLaunchKernel(function, *shape, ctypes.c_void_p(stream.cuda_stream), arguments, None))
    graph.replay()
    torch.cuda.synchronize()
    return outputs


def _require(status: int) -> None:
    if status:
        raise RuntimeError(f"CUDA error {status}")


def scan_by_doubling(*inputs: Tensor) -> Tensor:
    """Plain PyTorch's best scan on a GPU: a logarithmic number of steps, each over all of time."""
    x, dt, a, b, c, d, z, state = inputs
    step = functional.softplus(dt).unsqueeze(2)
    decay, drive = (step * a).exp(), step * x.unsqueeze(2) * b.unsqueeze(3)
    for reach in (1 << power for power in range((x.shape[1] - 1).bit_length())):
        drive = drive + decay * functional.pad(drive[:, :-reach], (0, 0, 0, 0, reach, 0))
        decay = decay * functional.pad(decay[:, :-reach], (0, 0, 0, 0, reach, 0), value=1)
    return (((drive + decay * state.unsqueeze(1)) * c.unsqueeze(3)).sum(2) + d * x) * z * z.abs()


def attention_by_sdpa(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, table: Tensor, *, scale: float) -> Tensor:
    """PyTorch's fused attention over all pairs, with the window and the table as its bias."""
    distance = torch.arange(k.shape[1], device=q.device) - torch.arange(q.shape[1], device=q.device)[:, None]
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    bias = (q @ table.mT).gather(3, distance.clamp(0, table.shape[1] - 1).expand(*q.shape[:2], -1, -1))
    bias = bias.masked_fill((distance < 0) | (distance >= table.shape[1]) | (mask[:, None, None] == 0), -torch.inf)
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    return functional.scaled_dot_product_attention(q, k, v, bias, scale=scale).transpose(1, 2)


@torch.no_grad()
def time_kernels() -> dict[str, Any]:
    """Every contender is replayed as a CUDA graph, so none pays for Python."""
    from triton.testing import do_bench_cudagraph

    def race(ours: Callable[..., Any], peers: dict[str, Callable[..., Any]], inputs: list[Tensor]) -> dict[str, float]:
        peers |= {f"{name}, compiled": torch.compile(peer) for name, peer in peers.items()}
        times = {name: do_bench_cudagraph(partial(f, *inputs)) for name, f in (peers | {"kernel": ours}).items()}
        ratio = min(times[name] for name in peers) / times["kernel"]
        return {f"{name} ms": time for name, time in times.items()} | {"times as fast": ratio}

    forms = {"blocks": operators.attention_in_torch, "sdpa": attention_by_sdpa}
    return {
        "scan": race(
            partial(operators.scan_kernel, lyric=True),
            {"doubling": scan_by_doubling},
            [x.cuda() for x in scan_inputs(_TIMED_FRAMES, 512)],
        ),
        "attention": race(
            partial(operators.attention_kernel, scale=0.125),
            {name: partial(form, scale=0.125) for name, form in forms.items()},
            [x.cuda().half() for x in attention_inputs(_TIMED_FRAMES, 64, 63)],
        ),
    }
