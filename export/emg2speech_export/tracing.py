"""Turn a model over `Frames` into an ONNX graph of any batch size and length."""

import logging
import warnings
from dataclasses import dataclass

import onnx
import torch
from torch import Tensor, nn

from emg2speech_engines.graph import BATCH, INPUT, MASK, NEXT, OUTPUT, STATE, TIME
from emg2speech_engines.operators import DOMAIN, FUNCTIONS, OPSET
from emg2speech_export.models.carry import Carry, Frames, Stream

_TRACED_BATCH, _TRACED_FRAMES = 2, 19


@dataclass(frozen=True)
class StreamLayout:
    delay_frames: int
    state: dict[str, tuple[int, ...]]  # Shapes without the batch axis.


@torch.no_grad()
def stream_layout(model: nn.Module, frame_shape: tuple[int, ...]) -> StreamLayout:
    stream = Stream(model, {})
    out = model(Frames.of(torch.zeros(1, 1, *frame_shape)), stream)
    return StreamLayout(out.lag, {name: tuple(value.shape[1:]) for name, value in stream.next_state.items()})


class Flattened(nn.Module):
    """Tensors in and out: (input, mask, state) to (output, *next state). Without state names, a single pass."""

    def __init__(self, model: nn.Module, state_names: list[str]) -> None:
        super().__init__()
        self.model, self.state_names = model, state_names

    def forward(self, values: Tensor, mask: Tensor, state: list[Tensor]) -> tuple[Tensor, ...]:
        if not self.state_names:
            return (self.model(Frames.of(values, mask), Carry()).values,)
        stream = Stream(self.model, dict(zip(self.state_names, state, strict=True)))
        out = self.model(Frames.of(values, mask), stream).values
        return out, *(stream.next_state[name] for name in self.state_names)


def trace(model: nn.Module, frame_shape: tuple[int, ...], layout: StreamLayout | None = None) -> onnx.ModelProto:
    """A single pass or, given its layout, one step of a stream."""
    state = layout.state if layout else {}
    values = torch.zeros(_TRACED_BATCH, _TRACED_FRAMES, *frame_shape)
    example = (values, torch.ones(values.shape[:2]), [torch.zeros(_TRACED_BATCH, *s) for s in state.values()])
    free = torch.export.Dim.DYNAMIC
    # The exporter warns of its own deprecations and of packages that we do not use.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            Flattened(model, list(state)).eval(),
            example,
            input_names=[INPUT, MASK, *(STATE + name for name in state)],
            output_names=[OUTPUT, *(NEXT + name for name in state)],
            dynamic_shapes=({0: free, 1: free}, {0: free, 1: free}, [{0: free} for _ in state]),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    return _finished(program.model_proto)


def _finished(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = model.graph
    # Metadata holds stack traces, with paths from this machine. Runtimes infer the inner shapes again.
    del graph.value_info[:]
    for item in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
    for value in (*graph.input, *graph.output):
        names = (BATCH, TIME) if value.name in (INPUT, MASK, OUTPUT) else (BATCH,)
        for dimension, name in zip(value.type.tensor_type.shape.dim, names, strict=False):
            dimension.dim_param = name
    used = sorted({node.op_type for node in graph.node if node.domain == DOMAIN})
    model.functions.extend(onnx.parser.parse_function(FUNCTIONS[name]) for name in used)
    return model
