"""Exact fast convolution of one tile: outputs = back @ ((kernel @ taps) * (forward @ inputs)).

This is the Toom-Cook construction. A real evaluation point costs one product for one input, but more than
twelve of them lose too much precision in fp32. Larger tiles add roots of unity, as a DFT does, at three real
products for each conjugate pair.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

_REAL_POINTS = (
    0.0,
    np.inf,
    1.0,
    -1.0,
    *(sign * r**power for r in (2.5, 1.4) for power in (1, -1) for sign in (1, -1)),
)
_TILE_SIZES = (3, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 32, 48)

# Costs in multiply-adds of a large matrix product, fitted to ONNX Runtime on one x86 core.
_TRANSFORM_COST = 1.2  # One multiply-add in the thin products of the two transforms.
_ACTIVATION_COST = 8.0  # Writing one transformed value and reading it back.
_WEIGHT_COST = 25.0  # Fetching and packing one transformed weight, once a block.


@dataclass(frozen=True, eq=False)
class Transform:
    forward: NDArray[np.float32]  # (products, inputs)
    kernel: NDArray[np.float32]  # (products, taps)
    back: NDArray[np.float32]  # (outputs, products)


@cache
def transform(inputs: int, taps: int, *, dft: bool = False) -> Transform:
    """For tiles of `inputs` samples, which give inputs - taps + 1 outputs. A `dft` amplifies no rounding."""
    real = (1.0, -1.0)[: 2 - inputs % 2] if dft else _REAL_POINTS[:inputs]
    pairs = (inputs - len(real)) // 2
    upper = np.exp(1j * np.pi * np.arange(1, pairs + 1) / (inputs / 2 if dft else pairs + 1))
    points = np.concatenate([real, upper, upper.conj()])

    def powers(count: int) -> NDArray[np.complex128]:
        """A point outside the unit circle is scaled by its highest power, which also covers infinity."""
        rows = [
            np.vander([1 / p.real if far else p], count, not far)[0]
            for p, far in zip(points, abs(points) > 1.1, strict=True)
        ]
        return np.array(rows, np.complex128)

    forward = np.linalg.inv(powers(inputs)).T
    kernel = powers(taps)
    back = powers(inputs - taps + 1)
    r = slice(len(real))
    c = slice(len(real), len(real) + pairs)
    # (a + ib)(c + id) from the products (a + b)c, a(d - c) and b(c + d). The conjugate doubles the real part.
    forward_rows = [forward[r].real, forward[c].real + forward[c].imag, forward[c].real, forward[c].imag]
    kernel_rows = [
        kernel[r].real,
        kernel[c].real,
        kernel[c].imag - kernel[c].real,
        kernel[c].real + kernel[c].imag,
    ]
    back_rows = [back[r].real, 2 * (back[c].real - back[c].imag), -2 * back[c].imag, -2 * back[c].real]
    return Transform(_matrix(forward_rows), _matrix(kernel_rows), _matrix(back_rows).T.copy())


def _matrix(rows: list[NDArray[np.float64]]) -> NDArray[np.float32]:
    matrix = np.concatenate(rows)
    # Rounding dust would multiply into denormal numbers, which are very slow.
    return np.where(np.abs(matrix) < 1e-12, 0, matrix).astype(np.float32)


def cheapest(taps: int, in_channels: int, out_channels: int, samples: int, *, dft: bool = False) -> Transform:
    """The best tile size for blocks of about `samples`. It does not depend on the exporting machine."""

    def cost(option: Transform) -> float:
        products, inputs = option.forward.shape
        outputs = len(option.back)
        weights = in_channels * out_channels
        transforms = _TRANSFORM_COST * (inputs * in_channels + outputs * out_channels)
        tile = weights + transforms + _ACTIVATION_COST * (in_channels + out_channels)
        return float(products * (tile * samples / outputs + _WEIGHT_COST * weights))

    sizes = [size for size in _TILE_SIZES if size >= taps] or [2 * taps]
    return min((transform(size, taps, dft=dft) for size in sizes), key=cost)
