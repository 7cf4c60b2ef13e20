"""Which GPU there is. It asks the driver directly, so that it works before any GPU package is installed."""

import ctypes
import sys
from dataclasses import dataclass

from emg2speech_engines.graph import GraphError

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute


@dataclass(frozen=True)
class Gpu:
    name: str
    compute_capability: int  # 89 for an RTX 4090.
    driver_cuda: str  # The newest CUDA that the driver supports.

    def __str__(self) -> str:
        return f"{self.name} (sm_{self.compute_capability}, driver for CUDA {self.driver_cuda})"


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
        name.value.decode(), 10 * major.value + minor.value, f"{version.value // 1000}.{version.value % 1000 // 10}"
    )
