"""Takes down the steps that a graph's nodes ask for."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emg2speech_engines.fused.planning.products import Axis, Product
from emg2speech_engines.fused.planning.steps import Call, Chain, Link
from emg2speech_engines.fused.planning.tensors import Tensor, Value, require
from emg2speech_engines.fused.processor import Processor

Step = Chain | Product | Call
_UNUSED = Tensor.of(np.zeros((), np.float32))


class Recorder:
    def __init__(self, processor: Processor, fixed: dict[object, NDArray[Any]]) -> None:
        """`fixed` holds the arrays that are the same for every input, by their `id`, and what is derived from them."""
        self.processor = processor
        self.steps: list[Step] = []
        self._fixed = fixed

    def derived(self, weights: Value, how: object, derive: Callable[[NDArray[Any]], NDArray[Any]]) -> NDArray[Any]:
        """Made once for all plans. `how` tells it from whatever else is derived from these weights."""
        require(id(weights) in self._fixed, "constant weights")
        key = (id(weights), how)
        if key not in self._fixed:
            self._fixed[key] = derive(self._fixed[id(weights)])
        return self._fixed[key]

    def apply(self, function: str, source: Value, operand: Value = _UNUSED) -> Tensor:
        """An elementwise function. The result lies like the first of the two that has its whole shape."""
        tensors = [Tensor.of(source), Tensor.of(operand)]
        shape = tensors[0].shape if operand is _UNUSED else _common_shape(source.shape, operand.shape)
        model = next((each for each in tensors if each.shape == shape and each.buffer.array is None), None)
        out = Tensor.new(shape, model.order if model else None)
        self.steps.append(Chain(out, tensors[0].broadcast(shape), [Link(function, tensors[1].broadcast(shape))]))
        return out

    def copy(self, source: Value, out: Tensor) -> Tensor:
        self.steps.append(
            Chain(out, Tensor.of(source).broadcast(out.shape), [Link("copy", _UNUSED.broadcast(out.shape))])
        )
        return out

    def product(
        self, x: Tensor, taps: NDArray[Any], bias: NDArray[Any] | None, axes: Sequence[Axis], lengths: Sequence[int]
    ) -> Tensor:
        """A convolution, of the shapes that `Product` has. `lengths` are the result's rows and columns."""
        require(taps.size, "weights that are not empty")
        out = Tensor.new([x.shape[0], *lengths, len(taps)])
        # Rounding the graph's own input, such as a log-mel, would cost more than all other rounding.
        is_first = not any(isinstance(step, Product) for step in self.steps)
        self.steps.append(Product(out, x, taps, bias, axes[0], axes[1], exact=is_first))
        return out

    def reshaped(self, value: Value, shape: Sequence[int]) -> Tensor:
        tensor = Tensor.of(value)
        result = tensor.viewed(shape) or self.copy(tensor, Tensor.new(tensor.shape)).viewed(shape)
        assert result
        return result

    def adjacent(self, value: Value) -> Tensor:
        """With the numbers along its last axis side by side."""
        tensor = Tensor.of(value)
        if tensor.strides[-1] == 1 or tensor.shape[-1] == 1:
            return tensor
        return self.copy(tensor, Tensor.new(tensor.shape))

    def rows(self, value: Value) -> Tensor:
        """As (all other axes, last axis), with each row's numbers side by side."""
        return self.adjacent(self.reshaped(value, (value.size // value.shape[-1], value.shape[-1])))

    def dense(self, value: Value, shape: Sequence[int]) -> Tensor:
        """It must have that shape."""
        require(value.shape == tuple(shape), f"an operand of the shape {tuple(shape)}, not {value.shape}")
        return self.adjacent(self.reshaped(value, [value.size]))


def _common_shape(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    return first if first == second else np.broadcast_shapes(first, second)
