"""Compile a kernel to a cubin with exactly the parameters that TensorRT passes. No GPU is needed."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas

from emg2speech_engines.graph import GraphError
from emg2speech_engines.kernels.launch import OPTIONS, Launch

_WARP = 32
# A launcher must opt in to more, and nothing says that TensorRT does.
_MOST_SHARED_BYTES = 48 * 1024


@dataclass(frozen=True)
class CompiledKernel:
    name: str
    ptx: str
    cubin: bytes  # Unlike PTX, it does not need a driver as new as the compiler.
    threads: int
    shared_bytes: int
    spilled_bytes: int


def compile_kernel(launch: Launch, tensor_types: Sequence[str], compute_capability: int) -> CompiledKernel:
    """`tensor_types` are "fp16" or "fp32", for the inputs and then the outputs."""
    names = [name for name in launch.kernel.arg_names if name not in launch.constants]
    pointers = dict(zip((name for name in names if name.endswith("_ptr")), tensor_types, strict=True))
    signature = {name: f"*{pointers[name]}" if name in pointers else "i32" for name in names}
    source = triton.compiler.ASTSource(
        launch.kernel, signature | dict.fromkeys(launch.constants, "constexpr"), dict(launch.constants)
    )
    compiled = triton.compile(source, GPUTarget("cuda", compute_capability, _WARP), dict(OPTIONS))
    name, shared_bytes = compiled.metadata.name, compiled.metadata.shared
    if shared_bytes > _MOST_SHARED_BYTES:
        raise GraphError(f"{name} needs {shared_bytes} bytes of shared memory at these sizes")
    ptx = _without_extra_parameters(compiled.asm["ptx"], name, len(names))
    cubin, spilled_bytes = _assemble(ptx, compute_capability)
    return CompiledKernel(name, ptx, cubin, _WARP * compiled.metadata.num_warps, shared_bytes, spilled_bytes)


def _without_extra_parameters(ptx: str, name: str, declared: int) -> str:
    """Triton appends scratch pointers, of which TensorRT knows nothing."""
    head, rest = ptx.split(f".entry {name}(", 1)
    parameters, body = rest.split(")", 1)
    if any(int(index) >= declared for index in re.findall(rf"{name}_param_(\d+)", body)):
        raise GraphError(f"{name} uses Triton's scratch memory, which a plugin cannot have")
    return f"{head}.entry {name}({','.join(parameters.split(',')[:declared])}\n){body}"


def _assemble(ptx: str, compute_capability: int) -> tuple[bytes, int]:
    target = re.findall(r"^\.target (\w+)", ptx, re.MULTILINE)[0]
    with tempfile.TemporaryDirectory() as scratch:
        source, cubin = Path(scratch, "kernel.ptx"), Path(scratch, "kernel.cubin")
        source.write_text(ptx, "utf-8")
        command = [get_ptxas(compute_capability).path, "-v", f"--gpu-name={target}", source, "-o", cubin]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            raise GraphError(f"ptxas failed: {' '.join(result.stderr.split())}")
        return cubin.read_bytes(), sum(map(int, re.findall(r"(\d+) bytes spill", result.stderr)))
