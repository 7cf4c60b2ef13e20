"""Drive our plugins as TensorRT's builder would, through NVIDIA's real plugin package and registry.

`tensorrt-lean` has both, but no builder, so the builder's symbolic integers have stand-ins here.
Run as a program, it prints what it found for each custom node of the ONNX graph that it is given.
"""

import enum
import json
import sys
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import onnx
import tensorrt_lean_bindings as trt

from emg2speech_engines.nodes import attributes_of
from emg2speech_engines.tensorrt.builder import ask_for_plugins


class Integer:
    def __init__(self, value):
        self.value = value


class ExprBuilder:
    constant = Integer

    def operation(self, operation, first, second):
        assert operation == trt.DimensionOperation.SUM
        return Integer(first.value + second.value)


class Scalars(dict):
    pass


trt.TensorFormat, trt.ITensor = enum.Enum("TensorFormat", "LINEAR"), type("ITensor", (), {})
trt.IDimensionExpr, trt.ISymExpr = Integer, type("ISymExpr", (), {})
trt.DynamicPluginTensorDesc = SimpleNamespace
trt.DimsExprs = lambda rank: [None] * rank
sys.modules["tensorrt"] = trt
sys.modules["tensorrt.plugin"] = trt.plugin = import_module("tensorrt_lean_bindings.plugin")
TYPES = {onnx.TensorProto.FLOAT: trt.float32, onnx.TensorProto.FLOAT16: trt.float16}


def described(dtype, shape):
    return SimpleNamespace(desc=SimpleNamespace(dims=shape, type=dtype, format=trt.TensorFormat.LINEAR, scale=1.0))


def probe(node, tensors):
    attributes = attributes_of(node)
    namespace = attributes["plugin_namespace"].decode()
    creator = trt.get_plugin_registry().get_creator(node.op_type, attributes["plugin_version"].decode(), namespace)
    # The parser passes each field that the creator names, as a 32-bit number.
    kinds = {int: (np.int32, trt.PluginFieldType.INT32), float: (np.float32, trt.PluginFieldType.FLOAT32)}
    values = {field.name: attributes[field.name] for field in creator.field_names}
    arrays = {name: np.array([value], kinds[type(value)][0]) for name, value in values.items()}
    fields = trt.PluginFieldCollection([trt.PluginField(n, arrays[n], kinds[type(v)][1]) for n, v in values.items()])
    request = trt.QuickPluginCreationRequest.STRICT_AOT if attributes["aot"] else None
    plugin = creator.create_plugin(node.op_type, namespace, fields, trt.TensorRTPhase.BUILD, request)

    types, shapes = zip(*(tensors[name] for name in node.input), strict=True)
    output_types = plugin.get_output_data_types(list(types), [len(shape) for shape in shapes])
    symbolic = [[Integer(size) for size in shape] for shape in shapes]
    outputs = [[size.value for size in shape] for shape in plugin.get_output_shapes(symbolic, [], ExprBuilder())]
    both = [described(*pair) for pair in zip([*types, *output_types], [*shapes, *outputs], strict=True)]
    launch, scalars = SimpleNamespace(), Scalars()
    plugin.set_tactic(0)
    plugin.get_launch_params(symbolic, both, len(shapes), launch, scalars, ExprBuilder())
    name, code = plugin.get_kernel([t.desc for t in both[: len(shapes)]], [t.desc for t in both[len(shapes) :]])
    return {
        "kernel": name,
        "is_cubin": code.startswith(b"\x7fELF"),
        "outputs": [[dtype.name, shape] for dtype, shape in zip(output_types, outputs, strict=True)],
        "grid": [getattr(launch, f"grid_{axis}").expr.value for axis in "xyz"],
        "block": [getattr(launch, f"block_{axis}").expr.value for axis in "xyz"],
        "scalars": [scalar.expr.value for scalar in scalars.values()],
    }


def main(path, tensors):
    import_module("emg2speech_engines.tensorrt.plugins").register(89)
    ask_for_plugins(model := onnx.load(path))
    known = {name: (TYPES[dtype], shape) for name, (dtype, shape) in json.loads(tensors).items()}
    print(json.dumps([probe(node, known) for node in model.graph.node if node.domain]))


if __name__ == "__main__":
    main(*sys.argv[1:])
