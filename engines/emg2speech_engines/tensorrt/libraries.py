"""The two TensorRT packages, and what an engine is built for."""

from dataclasses import dataclass
from importlib import import_module, metadata
from importlib.util import find_spec
from typing import Any, Literal

from emg2speech_engines.graph import GraphError

FULL, RTX = "tensorrt", "tensorrt-rtx"
# TensorRT-RTX serves GeForce and workstation cards only.
RTX_CAPABILITIES = (75, 80, 86, 89, 120, 121)

Precision = Literal["fp16", "fp32"]


@dataclass(frozen=True, kw_only=True)
class Build:
    """An engine loads only with the same library, version and compute capability."""

    library: str
    version: str
    compute_capability: int
    precision: Precision
    plugins: bool

    def __str__(self) -> str:
        plugins = ", with plugins" if self.plugins else ""
        return f"{self.library} {self.version}, sm_{self.compute_capability}, {self.precision}{plugins}"


def install_command(library: str) -> str:
    return f'in the emg2speech checkout, run: pip install ".[{library}]"'


def installed_version(library: str) -> str | None:
    module = library.replace("-", "_")
    if find_spec(module) is None:
        return None
    # `tensorrt` is a thin package over `tensorrt-cu13`, and either may be the one that was asked for.
    for distribution in (library, f"{library}-cu13", f"{library}-cu12"):
        try:
            return metadata.version(distribution)
        except metadata.PackageNotFoundError:
            continue
    return None


def load(library: str) -> Any:
    try:
        return import_module(library.replace("-", "_"))
    except (ImportError, OSError) as error:
        raise GraphError(f"{library} cannot load ({error}). To repair it, {install_command(library)}") from error
