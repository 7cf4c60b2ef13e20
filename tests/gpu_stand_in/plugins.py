"""Drive our plugins as TensorRT's builder would, through NVIDIA's real plugin package and registry.

`tensorrt-lean` has both, but no builder, so the builder's symbolic integers have stand-ins here. Importing this
module makes it `tensorrt`, and a plugin registers once a process, so only a child process may import it.

The PTX is assembled but cannot run. An engine computes a plugin's node with the operator's ONNX function, and
the plugin's launch is held to the one that the kernel tests run under Triton's interpreter.
"""

import enum
import operator
import sys
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import onnx
import tensorrt_lean_bindings as trt

from emg2speech_engines.kernels import attention, scan
from emg2speech_engines.kernels.ahead_of_time import compile_kernel
from emg2speech_engines.operators import DOMAIN, FUNCTIONS
from tests.gpu_stand_in.ptx import assert_tensorrt_takes
from tests.gpu_stand_in.runtime import session_of

PLUGIN_ATTRIBUTES = ("plugin_namespace", "plugin_version", "aot")
TYPES = {"float32": trt.float32, "float16": trt.float16}
OPERATIONS = {trt.DimensionOperation.SUM: operator.add, trt.DimensionOperation.FLOOR_DIV: operator.floordiv}


class Integer:
    """Its `value` is an int, or an array with one for each profile."""

    def __init__(self, value):
        self.value = value


class ExprBuilder:
    constant = Integer

    def operation(self, operation, first, second):
        return Integer(OPERATIONS[operation](first.value, second.value))


class Scalars(dict):
    pass


trt.TensorFormat = enum.Enum("TensorFormat", "LINEAR")
trt.ITensor = type("ITensor", (), {})
trt.IDimensionExpr = Integer
trt.ISymExpr = type("ISymExpr", (), {})
trt.DynamicPluginTensorDesc = SimpleNamespace
trt.DimsExprs = lambda rank: [None] * rank
sys.modules["tensorrt"] = trt
sys.modules["tensorrt.plugin"] = trt.plugin = import_module("tensorrt_lean_bindings.plugin")


def launches_in(model, profiles):
    """For each plugin, how it is launched at each profile. It gives `model` its functions back."""
    nodes = [node for node in model.graph.node if node.domain == DOMAIN]
    attributes = [{each.name: onnx.helper.get_attribute_value(each) for each in node.attribute} for node in nodes]
    for node in nodes:
        kept = [attribute for attribute in node.attribute if attribute.name not in PLUGIN_ATTRIBUTES]
        node.ClearField("attribute")
        node.attribute.extend(kept)
    model.functions.extend(onnx.parser.parse_function(FUNCTIONS[name]) for name in {node.op_type for node in nodes})
    tensors = tensors_around(nodes, model, profiles)
    launches = [launch_of(node, given, tensors) for node, given in zip(nodes, attributes, strict=True)]
    if any(least != most for profile in profiles for least, _, most in profile.values()):
        shortest = [{name: (None, None, shapes[0]) for name, shapes in profile.items()} for profile in profiles]
        for name, (_, sizes) in tensors_around(nodes, model, shortest).items():
            assert (sizes == tensors[name][1]).all(), "plugins leak when their shapes change"
    return launches


def tensors_around(nodes, model, profiles):
    """Each one's type and its (profiles, rank) sizes, read off real runs."""
    names = sorted({name for node in nodes for name in (*node.input, *node.output)})
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = session_of(exposed)
    runs = []
    for profile in profiles:
        shapes = {given.name: given.shape for given in session.get_inputs()}
        shapes |= {name: most for name, (_, _, most) in profile.items()}
        runs.append(session.run(names, {name: np.ones(shape, np.float32) for name, shape in shapes.items()}))
    return {
        name: (TYPES[values[0].dtype.name], np.array([value.shape for value in values]))
        for name, values in zip(names, zip(*runs, strict=True), strict=True)
    }


def described(dtype, sizes):
    """At worst, TensorRT knows no size of a tensor that depends on time but its bounds."""
    dims = [-1] * sizes.shape[1] if np.ptp(sizes, axis=0).any() else sizes[0].tolist()
    desc = SimpleNamespace(dims=dims, type=dtype, format=trt.TensorFormat.LINEAR, scale=1.0)
    return SimpleNamespace(desc=desc, max=sizes.max(axis=0).tolist())


def created(node, attributes):
    namespace = attributes["plugin_namespace"].decode()
    creator = trt.get_plugin_registry().get_creator(node.op_type, attributes["plugin_version"].decode(), namespace)
    # The parser passes each field that the creator names, as a 32-bit number.
    kinds = {int: (np.int32, trt.PluginFieldType.INT32), float: (np.float32, trt.PluginFieldType.FLOAT32)}
    values = {field.name: attributes[field.name] for field in creator.field_names}
    arrays = {name: np.array([value], kinds[type(value)][0]) for name, value in values.items()}
    fields = trt.PluginFieldCollection([trt.PluginField(n, arrays[n], kinds[type(v)][1]) for n, v in values.items()])
    request = trt.QuickPluginCreationRequest.STRICT_AOT if attributes["aot"] else None
    return creator.create_plugin(node.op_type, namespace, fields, trt.TensorRTPhase.BUILD, request)


def launch_of(node, attributes, tensors):
    plugin = created(node, attributes)
    inputs = [tensors[name] for name in node.input]
    outputs = [tensors[name] for name in node.output]
    count = len(inputs[0][1])

    def by_profile(integers):
        return np.stack([np.broadcast_to(integer.value, count) for integer in integers], axis=1).tolist()

    types = plugin.get_output_data_types([dtype for dtype, _ in inputs], [sizes.shape[1] for _, sizes in inputs])
    symbolic = [[Integer(size) for size in sizes.T] for _, sizes in inputs]
    shapes = plugin.get_output_shapes(symbolic, [], ExprBuilder())
    assert list(zip(types, map(by_profile, shapes), strict=True)) == [(t, sizes.tolist()) for t, sizes in outputs]

    both = [described(*tensor) for tensor in (*inputs, *outputs)]
    launch = SimpleNamespace()
    scalars = Scalars()
    plugin.set_tactic(0)
    plugin.get_launch_params(symbolic, both, len(inputs), launch, scalars, ExprBuilder())
    name, code = plugin.get_kernel([t.desc for t in both[: len(inputs)]], [t.desc for t in both[len(inputs) :]])
    grids = by_profile(getattr(launch, f"grid_{axis}").expr for axis in "xyz")
    block = [getattr(launch, f"block_{axis}").expr.value for axis in "xyz"]
    arguments = by_profile(scalar.expr for scalar in scalars.values())
    assert_tensorrt_takes(code, name, inputs=len(inputs), scalars=len(scalars), outputs=len(outputs), block=block)

    precisions = ["fp16" if dtype == trt.float16 else "fp32" for dtype, _ in (*inputs, *outputs)]
    for index in range(count):
        plan = planned(node, attributes, [sizes[index].tolist() for _, sizes in inputs])
        kernel = compile_kernel(plan, precisions, 89)
        assert (grids[index], arguments[index]) == (list(plan.grid), list(plan.scalars))
        assert (code.decode(), launch.shared_mem.expr.value) == (kernel.ptx, kernel.shared_bytes)
    return {"kernel": name, "precision": precisions[0], "grids": grids, "scalars": arguments}


def planned(node, attributes, shapes):
    batch, time, *_ = shapes[0]
    if node.op_type == "SelectiveScan":
        return scan.plan(batch=batch, time=time, a_shape=shapes[2], lyric=bool(attributes["lyric"]))
    return attention.plan(batch=batch, time=time, groups=shapes[1][2], table_shape=shapes[4], scale=attributes["scale"])
