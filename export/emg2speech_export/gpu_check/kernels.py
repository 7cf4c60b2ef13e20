"""The kernels against PyTorch, for correctness and for speed. Both launch the PTX that the plugins hand to TensorRT."""

import ctypes
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from emg2speech_export.models.layers import operators

_LIMITS = {torch.float32: 1e-4, torch.float16: 5e-3}  # The largest error over the largest value.
_TIMED_FRAMES = 448  # What five seconds are padded to.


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
    wide = (1, time, inner)
    narrow = (1, time, 8)
    x, dt, a, *rest = map(torch.randn, (wide, wide, (8, inner), narrow, narrow, (inner,), wide, (1, 8, inner)))
    return [x, dt - 3, -a.exp(), *rest]


def attention_inputs(time: int, size: int, window: int) -> list[Tensor]:
    q = torch.randn(1, time, 8, size)
    k, v = torch.randn(2, 1, time + window - 1, 4, size)
    mask = (torch.arange(k.shape[1]) >= window // 2).float()[None]
    return [q, k, v, mask, torch.randn(8, window, size) / size]


def scan_case(time: int, inner: int, *, lyric: bool) -> Case:
    inputs = scan_inputs(time, inner)
    expected = operators.selective_scan(*(x.double() for x in inputs), lyric=lyric)
    launch = scan.plan(batch=1, time=time, a_shape=inputs[2].shape, lyric=lyric)
    return Case(f"scan {inner} x {time}", launch, inputs, expected)


def attention_case(time: int, size: int, window: int, dtype: torch.dtype) -> Case:
    inputs = [x.to(dtype) for x in attention_inputs(time, size, window)]
    _, k, *_, table = inputs
    expected = operators.attention_in_torch(*(x.double() for x in inputs), scale=size**-0.5)
    launch = attention.plan(batch=1, time=time, groups=k.shape[2], table_shape=table.shape, scale=size**-0.5)
    return Case(f"attention {size} x {time} {dtype}", launch, inputs, [expected])


def cases(lengths: Sequence[int] = (1, 333)) -> Iterator[Case]:
    """The shapes of CGS-ETS and of CS-ETS."""
    torch.manual_seed(0)
    for time in lengths:
        for inner, window, lyric in ((512, 63, True), (768, 199, False)):
            yield scan_case(time, inner, lyric=lyric)
            for dtype in _LIMITS:
                yield attention_case(time, inner // 8, window, dtype)


class PluginKernel:
    """A case's PTX, which the driver compiles and launches with TensorRT's order of arguments."""

    def __init__(self, case: Case) -> None:
        self.inputs = [tensor.cuda().contiguous() for tensor in case.inputs]
        self.outputs = [self.inputs[0].new_full(tensor.shape, torch.nan) for tensor in case.expected]
        major, minor = torch.cuda.get_device_capability()
        types = [f"fp{8 * tensor.element_size()}" for tensor in (*self.inputs, *self.outputs)]
        kernel = compile_kernel(case.launch, types, 10 * major + minor)
        self._shape = (*case.launch.grid, kernel.threads, 1, 1, kernel.shared_bytes)
        self._values: list[ctypes.c_void_p | ctypes.c_int32] = [
            *(ctypes.c_void_p(tensor.data_ptr()) for tensor in self.inputs),
            *map(ctypes.c_int32, case.launch.scalars),
            *(ctypes.c_void_p(tensor.data_ptr()) for tensor in self.outputs),
        ]
        self._driver = driver_library()
        self._function = ctypes.c_void_p()
        module = ctypes.c_void_p()
        _require(self._driver.cuModuleLoadData(ctypes.byref(module), kernel.ptx.encode()))
        _require(self._driver.cuModuleGetFunction(ctypes.byref(self._function), module, kernel.name.encode()))

    def __call__(self) -> None:
        arguments = (ctypes.c_void_p * len(self._values))(*map(ctypes.addressof, self._values))
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        _require(self._driver.cuLaunchKernel(self._function, *self._shape, stream, arguments, None))


def check_plugin_kernels() -> dict[str, Any]:
    errors = {case.name: (case.error(_run_in_a_graph(case)), _LIMITS[case.inputs[0].dtype]) for case in cases()}
    return {"passed": all(error <= limit for error, limit in errors.values()), "errors_and_limits": errors}


def _run_in_a_graph(case: Case) -> list[Tensor]:
    kernel = PluginKernel(case)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel()
    graph.replay()
    torch.cuda.synchronize()
    return kernel.outputs


def _require(status: int) -> None:
    if status:
        raise RuntimeError(f"CUDA error {status}")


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
    scans = {"doubling": partial(operators.scan_by_doubling, lyric=True)}
    forms = {"blocks": operators.attention_in_torch, "sdpa": attention_by_sdpa}
    attentions = {name: partial(form, scale=64**-0.5) for name, form in forms.items()}
    return {
        "scan": _race(scan_case(_TIMED_FRAMES, 512, lyric=True), scans),
        "attention": _race(attention_case(_TIMED_FRAMES, 64, 63, torch.float16), attentions),
    }


def _race(case: Case, peers: Mapping[str, Callable[..., Any]]) -> dict[str, Any]:
    """Every contender is replayed as a CUDA graph, so none pays for Python."""
    from triton.testing import do_bench_cudagraph

    kernel = PluginKernel(case)
    results: dict[str, Any] = {"kernel ms": do_bench_cudagraph(kernel)}
    times = []
    for name, peer in peers.items():
        for title, form in ((name, peer), (f"{name}, compiled", torch.compile(peer))):
            try:
                times.append(do_bench_cudagraph(partial(form, *kernel.inputs)))
                results[f"{title} ms"] = times[-1]
            except Exception as error:  # torch.compile needs a C compiler.
                results[f"{title} failed"] = str(error)[:200]
    return results | {"times as fast": min(times) / results["kernel ms"]}
