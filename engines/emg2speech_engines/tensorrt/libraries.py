"""The two TensorRT packages: which are installed, and loading them."""

import sysconfig
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from emg2speech_engines.cuda.gpu import Gpu, needs_cuda_12_builds
from emg2speech_engines.extras import install_command, installed_version
from emg2speech_engines.graph import GraphError
from emg2speech_engines.tensorrt.build import Build, Precision


@dataclass(frozen=True)
class Library:
    name: str
    version: str
    cuda: int  # Its major version, or 0 if the package does not say.

    def __str__(self) -> str:
        return f"{self.version} for CUDA {self.cuda}" if self.cuda else self.version

    def build(self, compute_capability: int, precision: Precision, *, plugins: bool) -> Build:
        return Build(
            library=self.name,
            version=self.version,
            compute_capability=compute_capability,
            precision=precision,
            plugins=plugins,
            platform=sysconfig.get_platform(),
            cuda=self.cuda,
        )


def installed(name: str) -> Library | None:
    if not has_module(name.replace("-", "_")):
        return None
    # From PyPI, `tensorrt` is a thin package over `tensorrt-cu13`. From NVIDIA's archives it stands alone.
    for cuda, distribution in ((12, f"{name}-cu12"), (13, f"{name}-cu13"), (0, name)):
        version = installed_version(distribution)
        if version:
            return Library(name, version, cuda)
    return None


def fits(build: Build, gpu: Gpu) -> bool:
    """Whether its engines can load here."""
    here = installed(build.library)
    return here is not None and build == here.build(gpu.compute_capability, build.precision, plugins=build.plugins)


def require_running(name: str, gpu: Gpu) -> None:
    """Raise if that library cannot run engines on this GPU."""
    library = installed(name)
    if library is None or not has_module("cuda"):
        raise GraphError(f"{'cuda-bindings' if library else name} is not installed ({how_to_install(name)})")
    # The two builds share their folders.
    packages = " ".join(name + suffix for suffix in ("", "-cu13", "-cu13-libs", "-cu13-bindings"))
    swap = install_command(f"{name}-cu12", first=f"pip uninstall -y {packages}")
    gpu.require_cuda(f"{name} {library.version}", library.cuda, older_build=swap)


def has_module(name: str) -> bool:
    return find_spec(name) is not None


def how_to_install(library: str) -> str:
    """It names the build that suits this machine's driver."""
    return install_command(f"{library}-cu12" if needs_cuda_12_builds() else library)


def load(library: str) -> Any:
    try:
        return import_module(library.replace("-", "_"))
    except (ImportError, OSError) as error:
        raise GraphError(f"{library} cannot load ({error}). To repair it, {how_to_install(library)}") from error


@cache
def logger_of(trt: Any) -> Any:
    """It keeps the `errors`, since TensorRT's calls say only that they failed. TensorRT allows one logger a process."""

    class Logger(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self.errors.append(message)

        def take_cause(self) -> str:
            """The first error since the last call. Those after it are mostly its consequences."""
            cause = " ".join(self.errors[0].split()) if self.errors else "TensorRT gives no cause"
            self.errors.clear()
            return cause

    return Logger()


def at_length(shape: tuple[int, ...], frames: int) -> tuple[int, ...]:
    """TensorRT writes an input's free dimension, which is time, as -1."""
    return tuple(frames if size == -1 else size for size in shape)
