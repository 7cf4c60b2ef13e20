"""What one engine is built from."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

from emg2speech_engines.tensorrt.build import Build

_PACKAGE = Path(__file__).parent.parent
_SOURCES = ("operators.py", "specialize.py", "half_precision.py", "kernels/*.py", "tensorrt/*.py")


@dataclass(frozen=True, kw_only=True)
class EngineJob:
    graph: Path  # In fp32.
    # The shortest and longest input of each optimisation profile, ascending. The profiles share the weights.
    profiles: tuple[tuple[int, int], ...]
    build: Build

    @property
    def longest(self) -> int:
        return self.profiles[-1][1]

    def cache_key(self, graph_digest: str) -> str:
        """Covers the graph's content and the code that shapes the engine, but not where the graph lies."""
        settings = f"{replace(self, graph=Path(self.graph.name))!r} {graph_digest}"
        code = [path.read_bytes() for pattern in _SOURCES for path in sorted(_PACKAGE.glob(pattern))]
        return hashlib.sha256(b"".join([settings.encode(), *code])).hexdigest()
