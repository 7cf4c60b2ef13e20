"""What an engine was built for, and what its user asked for. Bundles store both."""

from dataclasses import dataclass
from typing import Literal

FULL = "tensorrt"
RTX = "tensorrt-rtx"

Precision = Literal["fp16", "fp32"]


@dataclass(frozen=True, kw_only=True)
class Build:
    library: str
    version: str
    compute_capability: int
    precision: Precision
    plugins: bool
    # Bundles of format 1 and 2 do not say, so their engines fit no machine.
    platform: str = ""
    cuda: int = 0

    def __str__(self) -> str:
        words = [f"{self.library} {self.version}", f"sm_{self.compute_capability}", self.precision]
        if self.plugins:
            words.append("with plugins")
        return ", ".join(words)

    @property
    def in_full(self) -> str:
        cuda = f" with CUDA {self.cuda}" if self.cuda else ""
        return f"{self}, on {self.platform or 'an unknown platform'}{cuda}"


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user chose. The ladder never departs from it."""

    builder: str | None = None
    precision: Precision | None = None
    plugins: bool = True
