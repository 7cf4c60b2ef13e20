"""Turn a module of `models.flat` into an ONNX graph of any batch size and length."""

import logging
import warnings

import onnx
import torch
from torch import Tensor, nn

from emg2speech_engines.graph import BATCH, INPUT, MASK, NEXT_STATE, OUTPUT, STATE, TIME
from emg2speech_engines.operators import DOMAIN, FUNCTIONS, OPSET
from emg2speech_export.models.flat import SinglePass, StreamStep

_TRACED_BATCH, _TRACED_FRAMES = 2, 19


def trace(module: SinglePass | StreamStep, frame_shape: tuple[int, ...]) -> onnx.ModelProto:
    values = torch.zeros(_TRACED_BATCH, _TRACED_FRAMES, *frame_shape)
    inputs = {INPUT: values, MASK: torch.ones(values.shape[:2])}
    if isinstance(module, StreamStep):
        inputs[STATE] = torch.zeros(_TRACED_BATCH, module.state_size)
    model = export_graph(module, inputs, {name: (0,) if name == STATE else (0, 1) for name in inputs})
    for value in (*model.graph.input, *model.graph.output):
        names = (BATCH,) if value.name in (STATE, NEXT_STATE) else (BATCH, TIME)
        for dimension, name in zip(value.type.tensor_type.shape.dim, names, strict=False):
            dimension.dim_param = name
    return model


def export_graph(
    module: nn.Module, inputs: dict[str, Tensor], free_axes: dict[str, tuple[int, ...]]
) -> onnx.ModelProto:
    # The exporter warns of its own deprecations and of packages that we do not use.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=[OUTPUT, NEXT_STATE] if STATE in inputs else [OUTPUT],
            dynamic_shapes=tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in free_axes.values()),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    _strip(model.graph)
    model.ClearField("metadata_props")
    used = sorted({node.op_type for node in model.graph.node if node.domain == DOMAIN})
    model.functions.extend(onnx.parser.parse_function(FUNCTIONS[name]) for name in used)
    return model


def _strip(graph: onnx.GraphProto) -> None:
    """Metadata holds stack traces, with paths from this machine. Runtimes infer the inner shapes again."""
    del graph.value_info[:]
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        _strip(attribute.g)
