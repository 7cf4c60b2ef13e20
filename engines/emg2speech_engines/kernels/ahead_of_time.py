"""Compile a kernel to PTX with exactly the parameters that TensorRT passes. It needs no GPU and no C compiler."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import triton
from triton.backends.compiler import GPUTarget

from emg2speech_engines.graph import GraphError
from emg2speech_engines.kernels.launch import OPTIONS, Launch

_WARP = 32
# A launcher must opt in to more, and nothing says that TensorRT does.
_MOST_SHARED_BYTES = 48 * 1024
_ALIGNED = [["tt.divisibility", 16]]


@dataclass(frozen=True, kw_only=True)
class CompiledKernel:
    name: str
    ptx: str
    threads: int
    shared_bytes: int


def compile_kernel(launch: Launch, tensor_types: Sequence[str], compute_capability: int) -> CompiledKernel:
    """`tensor_types` are "fp16" or "fp32", for the inputs and then the outputs."""
    names = [name for name in launch.kernel.arg_names if name not in launch.constants]
    pointers = dict(zip((name for name in names if name.endswith("_ptr")), tensor_types, strict=True))
    signature = {name: f"*{pointers[name]}" if name in pointers else "i32" for name in names}
    source = triton.compiler.ASTSource(
        launch.kernel,
        signature | dict.fromkeys(launch.constants, "constexpr"),
        dict(launch.constants),
        {(names.index(name),): _ALIGNED for name in launch.aligned},
    )
    options = OPTIONS | {"ptx_version": _oldest_ptx(compute_capability)}
    with triton.knobs.compilation.scope():
        triton.knobs.compilation.disable_line_info = True  # It would put this machine's paths into the engine.
        compiled = triton.compile(source, GPUTarget("cuda", compute_capability, _WARP), options)
    facts = compiled.metadata
    if facts.shared > _MOST_SHARED_BYTES:
        raise GraphError(f"{facts.name} needs {facts.shared} bytes of shared memory at these sizes")
    return CompiledKernel(
        name=facts.name,
        ptx=_without_extra_parameters(compiled.asm["ptx"], facts.name, len(names)),
        threads=_WARP * facts.num_warps,
        shared_bytes=facts.shared,
    )


def _oldest_ptx(compute_capability: int) -> int:
    """The driver compiles PTX, and refuses a version newer than itself. Every driver for CUDA 12 takes 8.0."""
    return 80 if compute_capability <= 90 else 88


def _without_extra_parameters(ptx: str, name: str, declared: int) -> str:
    """Triton appends scratch pointers, of which TensorRT knows nothing."""
    head, rest = ptx.split(f".entry {name}(", 1)
    parameters, body = rest.split(")", 1)
    if any(int(index) >= declared for index in re.findall(rf"{name}_param_(\d+)", body)):
        raise GraphError(f"{name} uses Triton's scratch memory, which a plugin cannot have")
    return f"{head}.entry {name}({','.join(parameters.split(',')[:declared])}\n){body}"
