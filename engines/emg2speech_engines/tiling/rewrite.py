"""Translate a masked graph of 1-D convolutions, node by node, into its tiled form.

The result takes one unpadded block and computes only the frames in KEEP. Each upsampling drops the context
that the layers after it no longer need, so the wide context is paid for only at the low rates. Inner shapes
depend on the lengths of the block and of KEEP, but not on where KEEP lies.
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import onnx

from emg2speech_engines.arithmetic import ceil_div
from emg2speech_engines.graph import INPUT, KEEP, OUTPUT, TIME, GraphError
from emg2speech_engines.nodes import Nodes, attributes_of
from emg2speech_engines.tiling import signals
from emg2speech_engines.tiling.signals import Image, Signal, Span, Tiling
from emg2speech_engines.tiling.transforms import cheapest

# Up to this many taps times channels, a plain convolution takes less time than moving the tiles does.
_LARGEST_DIRECT = 450


def tiled(model: onnx.ModelProto, *, block_frames: int, bf16: bool = False) -> onnx.ModelProto:
    """`model` maps (batch, time, features) and a mask to one channel of samples, as (batch, time, hop)."""
    rewriter = _Rewriter(model.graph, block_frames, bf16)
    op = rewriter.op
    float32 = onnx.TensorProto.FLOAT
    audio = signals.as_signal(op, rewriter.run())
    samples = signals.in_order(op, audio, rewriter.wanted(audio.span.rate, 0))
    last = onnx.helper.make_node("Reshape", [samples, op.vector(1, -1, audio.span.rate)], [OUTPUT])
    used = {name for node in op.nodes for name in node.input}
    graph = onnx.helper.make_graph(
        [*op.nodes, last],
        "tiled",
        [
            onnx.helper.make_tensor_value_info(INPUT, float32, [1, TIME, rewriter.features]),
            onnx.helper.make_tensor_value_info(KEEP, onnx.TensorProto.INT64, [2]),
        ],
        [onnx.helper.make_tensor_value_info(OUTPUT, float32, [1, "kept", audio.span.rate])],
        [*op.constants, *(tensor for tensor in model.graph.initializer if tensor.name in used)],
    )
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


class _Rewriter:
    def __init__(self, graph: onnx.GraphProto, block_frames: int, bf16: bool) -> None:
        self.op = Nodes("t")
        self.features = graph.input[0].type.tensor_type.shape.dim[2].dim_value
        self._graph = graph
        self._block_frames = block_frames
        self._bf16 = bf16
        self._shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
        span = Span(1, 0, self.op("Shape", INPUT, start=1, end=2))
        self._input = signals.from_rows(self.op, INPUT, self.features, span)
        highest = self.op("ReduceMax", INPUT, keepdims=0)
        self._zero = self.op("Mul", highest, np.zeros((), np.float32)) if bf16 else None
        self._margins = self._needed_margins()

    def run(self) -> Signal | Image:
        # What derives from the mask alone is all ones here, and is left out.
        known: dict[str, Signal | Image] = {INPUT: self._input}
        for node in self._graph.node:
            operands = [known[name] for name in node.input if name in known]
            if operands and node.op_type != "Shape":
                known[node.output[0]] = self._translate(node, operands)
        return known[OUTPUT]

    def wanted(self, rate: int, margin: int) -> Span:
        """The kept frames and `margin` samples either side. At the block's ends it slides in, and keeps its length."""
        op = self.op
        first, last = (op("Mul", op("Gather", KEEP, end), rate) for end in (0, 1))
        total = op("Mul", self._input.span.length, rate)
        length = op("Min", op("Add", op("Sub", last, first), 2 * margin), total)
        return Span(rate, op("Min", op("Max", op("Sub", first, margin), 0), op("Sub", total, length)), length)

    def _translate(self, node: onnx.NodeProto, operands: list[Signal | Image]) -> Signal | Image:
        op = self.op
        x = operands[0]
        match node.op_type, len(operands):
            case "Conv", 1:
                return self._convolve(node, x)
            case "ConvTranspose", 1:
                return self._upsample(node, signals.as_signal(op, x))
            case "Add", 2:
                return self._add(*operands)
            # Each of these keeps the zero row zero.
            case "LeakyRelu" | "Tanh" | "Div", 1:
                return replace(x, values=op(node.op_type, x.values, *node.input[1:], **attributes_of(node)))
            case "Mul", 1 if not self._shapes.keys() & set(node.input):
                return x
            case "Transpose" | "Reshape", 1:
                return x
        raise GraphError(f"A graph with {node.op_type} cannot be tiled.")

    def _add(self, *terms: Signal | Image) -> Signal | Image:
        """In the layout of the last term, which a convolution has just left."""
        op = self.op
        like = terms[-1]
        if isinstance(like, Image) or not like.tiling:
            images = [signals.as_image(op, term) for term in terms]
            return replace(images[-1], values=op("Add", *(image.values for image in images)))
        return replace(
            like, values=op("Add", *(signals.retiled(op, signals.as_signal(op, t), like).values for t in terms))
        )

    def _convolve(self, node: onnx.NodeProto, x: Signal | Image) -> Signal | Image:
        op = self.op
        attributes = attributes_of(node)
        channels, _, kernel = self._shapes[node.input[1]]
        (dilation,) = attributes["dilations"]
        left, right = attributes["pads"]
        bias = self._bias(node, channels)
        direct = partial(op, "Conv", dilations=[1, dilation], pads=[0, left, 0, right])
        taps = op("Unsqueeze", node.input[1], 2)
        if self._bf16 and x is self._input:
            # Rounding a log-mel to eight bits would cost more than all other rounding. It goes in as two parts.
            coarse = op("Floor", INPUT)
            parts = op("Unsqueeze", op("Concat", coarse, op("Sub", INPUT, coarse), axis=2), 1)
            image = op("Transpose", parts, perm=[0, 3, 1, 2])
            return Image(direct(image, op("Concat", taps, taps, axis=1), bias), channels, x.span)
        if kernel * min(x.channels, channels) <= _LARGEST_DIRECT:
            return Image(direct(signals.as_image(op, x).values, taps, bias), channels, x.span)
        transform = cheapest(kernel, x.channels, channels, self._block_frames * x.span.rate, dft=self._bf16)
        tiling = Tiling(x.span, len(transform.back), dilation)
        x = signals.as_signal(op, x)
        return signals.convolve(
            op, x, node.input[1], bias, tiling, transform, left=left, channels=channels, zero=self._zero
        )

    def _upsample(self, node: onnx.NodeProto, x: Signal) -> Signal:
        """A transposed convolution is a short ordinary one whose output channels are `stride` phases."""
        op = self.op
        attributes = attributes_of(node)
        _, channels, kernel = self._shapes[node.input[1]]
        stride = attributes["strides"][0]
        padding = attributes["pads"][0]
        count = ceil_div(kernel, stride)
        weights = op.reshape(op("Pad", node.input[1], [0, 0, 0, 0, 0, -kernel % stride]), 0, 0, count, stride)
        taps = op.reshape(op("Transpose", weights, perm=[3, 1, 0, 2]), -1, x.channels, count)

        span = self.wanted(x.span.rate * stride, self._margins[node.output[0]])
        unpadded = op("Add", span.start, padding)
        first = op("Div", unpadded, stride)
        skipped = op("Mod", unpadded, stride)
        length = op("Div", op("Add", span.length, 2 * (stride - 1)), stride)  # Whatever is skipped.
        transform = cheapest(count, x.channels, stride * channels, self._block_frames * x.span.rate, dft=self._bf16)
        transform = replace(transform, kernel=transform.kernel[:, ::-1])  # Its taps run backward in time.
        tiling = Tiling(Span(x.span.rate, first, length), len(transform.back), 1)
        bias = op("Tile", self._bias(node, channels), stride)
        folded = signals.convolve(
            op, x, taps, bias, tiling, transform, left=count - 1, channels=stride * channels, zero=self._zero
        )
        return signals.unfolded(op, folded, span, stride, skipped)

    def _bias(self, node: onnx.NodeProto, channels: int) -> str:
        """The exporter leaves out a bias of zeros."""
        return node.input[2] if len(node.input) > 2 else self.op("ConstantOfShape", channels)

    def _needed_margins(self) -> dict[str, int]:
        """For each value, how many samples beyond the kept frames the output depends on."""
        margins: dict[str, int] = defaultdict(int)
        for node in reversed(self._graph.node):
            margin = margins[node.output[0]]
            if node.op_type in ("Conv", "ConvTranspose"):
                attributes = attributes_of(node)
                margin = ceil_div(margin + max(attributes["pads"]), attributes["strides"][0])
            for name in node.input:
                margins[name] = max(margins[name], margin)
        return margins
