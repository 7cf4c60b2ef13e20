"""How to launch a kernel on tensors of given shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

OPTIONS = {"num_warps": 4, "enable_fp_fusion": True}

# An int, or TensorRT's expression for one. No compiled code depends on a length, so one kernel serves them all.
Length = Any


@dataclass(frozen=True, kw_only=True)
class Launch:
    """A kernel's parameters are in TensorRT's order: contiguous inputs, int32 scalars, outputs."""

    kernel: Any
    grid: tuple[Length, Length, Length]
    scalars: tuple[Length, ...]
    constants: Mapping[str, Any]
    # The pointers that may be taken as 16-byte aligned. TensorRT promises 256 for an engine's own inputs, outputs and
    # scratch memory, and says nothing of a plugin's, though NVIDIA's plugins load 16 bytes at a time. So this leaves
    # out any tensor that could be a view at an odd place in another, as a part of the state could.
    aligned: tuple[str, ...]

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Compile just in time, and run on PyTorch tensors."""
        self.kernel[self.grid](*inputs, *self.scalars, *outputs, **self.constants, **OPTIONS)
