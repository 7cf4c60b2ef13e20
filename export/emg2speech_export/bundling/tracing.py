"""Turn a module of `models.flat` into an ONNX graph of any batch size and length."""

import logging
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from emg2speech_engines.graph import BATCH, INPUT, MASK, NEXT_STATE, OUTPUT, STATE, TIME
from emg2speech_engines.nodes import Nodes
from emg2speech_engines.operators import DOMAIN, FUNCTIONS, OPSET
from emg2speech_export.models import tacotron
from emg2speech_export.models.flat import PlainPass, StreamStep

_RESULT = "result"  # A length other than the input's.
_TRACED_BATCH = 2
_TRACED_FRAMES = 19
_TRACED_WHOLE_FRAMES = 99  # No reduction in time may bring it to 1, which the exporter would take for fixed.


def trace(
    module: PlainPass | StreamStep,
    frame_shape: tuple[int, ...],
    *,
    whole: bool = False,
    batches: bool = True,
    frames: int | None = None,
) -> onnx.ModelProto:
    """A `whole` graph takes one row and no mask, and its output may have another length."""
    if whole:
        example = torch.zeros(1, frames or _TRACED_WHOLE_FRAMES, *frame_shape)
        model = export_graph(module, {INPUT: example}, {INPUT: (1,)})
        model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = TIME
        model.graph.output[0].type.tensor_type.shape.dim[1].dim_param = _RESULT
        return model
    values = torch.zeros(_TRACED_BATCH if batches else 1, frames or _TRACED_FRAMES, *frame_shape)
    inputs = {INPUT: values, MASK: torch.ones(values.shape[:2])}
    if isinstance(module, StreamStep):
        inputs[STATE] = torch.zeros(len(values), module.state_size)
    rows = (0,) if batches else ()
    free_axes = {name: rows if name == STATE else (*rows, 1) for name in inputs}
    model = export_graph(module, inputs, free_axes, [OUTPUT, NEXT_STATE] if STATE in inputs else [OUTPUT])
    for value in (*model.graph.input, *model.graph.output):
        names = (BATCH,) if value.name in (STATE, NEXT_STATE) else (BATCH, TIME)
        for dimension, name in zip(value.type.tensor_type.shape.dim, names, strict=False):
            if batches or name == TIME:
                dimension.dim_param = name
    return model


def trace_decoder(step: tacotron.DecoderStep) -> onnx.ModelProto:
    """Tacotron's step as the body of one `Loop`, which runs until its gate or its limit."""
    config = step.config
    state = torch.zeros(1, sum(step.sizes))
    op = Nodes("loop")
    memory = torch.zeros(1, _TRACED_FRAMES, config.encoder_embedding_dim + config.attention_dim)
    inputs = {"index": torch.tensor(0), STATE: state, "weights": torch.zeros(1, 2, _TRACED_FRAMES), INPUT: memory}
    free_axes = {"index": (), STATE: (), "weights": (2,), INPUT: (1,)}
    model = export_graph(step, inputs, free_axes, ["going", NEXT_STATE, "next_weights", "frame"])
    index, *carried, given = model.graph.input
    graph = model.graph
    going = onnx.helper.make_tensor_value_info("was_going", onnx.TensorProto.BOOL, [])
    body = onnx.helper.make_graph(graph.node, "step", [index, going, *carried], graph.output)

    symbols = op("Shape", INPUT, start=1, end=2)
    allowed = op("Add", op("Mul", symbols, tacotron.STEPS_A_SYMBOL), tacotron.SPARE_STEPS)
    limit = op("Min", allowed, config.max_steps)
    starts = [
        op("Identity", np.array(True)),
        op("Identity", state.numpy()),
        op("ConstantOfShape", op.vector(1, 2, symbols)),
    ]
    last = [
        onnx.helper.make_node("Loop", [op("Squeeze", limit), *starts], ["end", "end_weights", "frames"], body=body),
        onnx.helper.make_node("Transpose", ["frames"], [OUTPUT], perm=[1, 0, 2]),
    ]
    output = onnx.helper.make_tensor_value_info(OUTPUT, onnx.TensorProto.FLOAT, [1, _RESULT, step.sizes[0]])
    looped = onnx.helper.make_graph(
        [*op.nodes, *last], "decoder", [given], [output], [*op.constants, *graph.initializer]
    )
    return onnx.helper.make_model(looped, opset_imports=model.opset_import, ir_version=model.ir_version)


def export_graph(
    module: nn.Module,
    inputs: dict[str, Tensor],
    free_axes: Mapping[str, tuple[int, ...]],
    outputs: Sequence[str] = (OUTPUT,),
) -> onnx.ModelProto:
    # The exporter warns of its own deprecations and of packages that we do not use.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(outputs),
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
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _strip(attribute.g)
