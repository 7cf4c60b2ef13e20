"""Write ONNX nodes as expressions. Equal expressions become one node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

# A value's name, or a constant. An int becomes an int64 vector of one element, as shapes are.
Operand = str | int | Sequence[int] | NDArray[Any]


class Nodes:
    def __init__(self, prefix: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._prefix = prefix
        self._names: dict[object, str] = {}

    def __call__(self, op: str, *operands: Operand, **attributes: Any) -> str:
        inputs = [self._name(operand) for operand in operands]
        key = (op, *inputs, repr(attributes))
        if key not in self._names:
            name = self._names[key] = f"{self._prefix}{len(self._names)}"
            self.nodes.append(onnx.helper.make_node(op, inputs, [name], **attributes))
        return self._names[key]

    def vector(self, *parts: Operand) -> str:
        return self("Concat", *parts, axis=0)

    def reshape(self, value: Operand, *shape: Operand) -> str:
        return self("Reshape", value, self.vector(*shape))

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = operand if isinstance(operand, np.ndarray) else np.array(operand, np.int64, ndmin=1)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._names:
            name = self._names[key] = f"{self._prefix}{len(self._names)}"
            self.constants.append(onnx.numpy_helper.from_array(array, name))
        return self._names[key]
