"""Which GPU there is. It asks the driver directly, so that it works before any GPU package is installed."""

import ctypes
import sys
from dataclasses import dataclass

from emg2speech_engines.graph import GraphError

# CUdevice_attribute
_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76
_OLDEST_CUDA = 12
_FIRST_DRIVER_FOR_CUDA = {12: "R525", 13: "R580"}


@dataclass(frozen=True)
class Gpu:
    name: str
    compute_capability: int  # 89 for an RTX 4090.
    driver_cuda: tuple[int, int]  # The newest CUDA that the driver supports.

    def __str__(self) -> str:
        major, minor = self.driver_cuda
        return f"{self.name} (sm_{self.compute_capability}, driver for CUDA {major}.{minor})"

    def require_cuda(self, package: str, cuda: int, *, older_build: str) -> None:
        """Raise if the driver is too old for a package built for that major version of CUDA.

        `older_build` says how to install the package's build for CUDA 12.
        """
        major, minor = self.driver_cuda
        cuda = max(cuda, _OLDEST_CUDA)
        if major >= cuda:
            return
        remedy = f"Update the NVIDIA driver to {_FIRST_DRIVER_FOR_CUDA.get(cuda, 'its newest release')} or later"
        if major >= _OLDEST_CUDA:
            remedy += f", or {older_build}"
        raise GraphError(f"{package} needs CUDA {cuda}, but the driver is for CUDA {major}.{minor}. {remedy}")


def driver_library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise GraphError("there is no NVIDIA driver. Install one, or in a container pass --gpus all") from error


def find_gpu() -> Gpu:
    """The first of CUDA_VISIBLE_DEVICES."""
    driver = driver_library()
    device, version, major, minor = (ctypes.c_int() for _ in range(4))
    name = ctypes.create_string_buffer(256)
    status = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDriverGetVersion(ctypes.byref(version))
        or driver.cuDeviceGetName(name, len(name), device)
        or driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
        or driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
    )
    if status:
        raise GraphError(
            f"the NVIDIA driver finds no usable GPU (CUDA error {status}). Check nvidia-smi and CUDA_VISIBLE_DEVICES"
        )
    return Gpu(
        name=name.value.decode(),
        compute_capability=10 * major.value + minor.value,
        driver_cuda=(version.value // 1000, version.value % 1000 // 10),
    )


def gpu_if_any() -> Gpu | None:
    try:
        return find_gpu()
    except GraphError:
        return None


def needs_cuda_12_builds() -> bool:
    """The default packages are for CUDA 13."""
    gpu = gpu_if_any()
    return gpu is not None and gpu.driver_cuda[0] <= _OLDEST_CUDA
