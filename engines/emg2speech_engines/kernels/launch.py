"""How to launch a kernel on tensors of given shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

OPTIONS = {"num_warps": 4, "enable_fp_fusion": True}


@dataclass(frozen=True)
class Launch:
    """A kernel's parameters are in TensorRT's order: contiguous inputs, int32 scalars, outputs."""

    kernel: Any
    grid: tuple[int, int, int]
    scalars: tuple[int, ...]
    constants: Mapping[str, Any]

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Compile just in time, and run on PyTorch tensors."""
        self.kernel[self.grid](*inputs, *self.scalars, *outputs, **self.constants, **OPTIONS)
