"""Derive the graph that a GPU runs from a portable one."""

from pathlib import Path

import onnx

from emg2speech_engines.graph import BATCH, TIME
from emg2speech_engines.half_precision import in_half_precision
from emg2speech_engines.operators import DOMAIN, loop_free_scan


def for_gpu(graph: Path, *, longest: int, half: bool) -> onnx.ModelProto:
    """One row of up to `longest` frames, with no loop in its scans."""
    model = onnx.load(graph)
    if half:
        model = in_half_precision(model)
    scan = onnx.parser.parse_function(loop_free_scan(longest))
    for function in model.functions:
        if (function.domain, function.name) == (scan.domain, scan.name):
            function.CopyFrom(scan)
    fix_shape(model, None)
    return model


def fix_shape(model: onnx.ModelProto, frames: int | None) -> None:
    """Make it take one row of `frames`, or of any length if that is None."""
    sizes = {BATCH: 1, TIME: frames}
    for value in (*model.graph.input, *model.graph.output):
        for dimension in value.type.tensor_type.shape.dim:
            size = sizes.get(dimension.dim_param)
            if size:
                dimension.dim_value = size


def has_custom_operators(graph: Path) -> bool:
    return any(node.domain == DOMAIN for node in onnx.load(graph, load_external_data=False).graph.node)
