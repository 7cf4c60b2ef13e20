"""Translate a masked graph of 1-D convolutions, node by node, into its tiled form.

The result takes one unpadded block and computes only the frames in KEEP. Each upsampling drops the context
that the layers after it no longer need, so the wide context is paid for only at the low rates.
"""

from collections import defaultdict
from dataclasses import replace

import onnx

from emg2speech_engines.graph import INPUT, KEEP, OUTPUT, TIME, GraphError
from emg2speech_engines.nodes import Nodes, attributes_of
from emg2speech_engines.tiling import signals
from emg2speech_engines.tiling.signals import Signal, Span, Tiling
from emg2speech_engines.tiling.transforms import cheapest


def tiled(model: onnx.ModelProto, *, block_frames: int, dft: bool = False) -> onnx.ModelProto:
    """`model` maps (batch, time, features) and a mask to one channel of samples, as (batch, time, hop)."""
    rewriter = _Rewriter(model.graph, block_frames, dft)
    op, float32 = rewriter.op, onnx.TensorProto.FLOAT
    audio = rewriter.run()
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
    def __init__(self, graph: onnx.GraphProto, block_frames: int, dft: bool) -> None:
        self.op = Nodes("t")
        self.features = graph.input[0].type.tensor_type.shape.dim[2].dim_value
        self._graph, self._block_frames, self._dft = graph, block_frames, dft
        self._shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
        self._input = signals.from_frames(self.op, INPUT, self.features)
        self._margins = self._needed_margins()

    def run(self) -> Signal:
        # What derives from the mask alone is all ones here, and is left out.
        known = {INPUT: self._input}
        for node in self._graph.node:
            operands = [known[name] for name in node.input if name in known]
            if operands and node.op_type != "Shape":
                known[node.output[0]] = self._translate(node, operands)
        return known[OUTPUT]

    def wanted(self, rate: int, margin: int) -> Span:
        """The kept frames and `margin` samples either side, as far as the block has them."""
        op = self.op
        first, last = (op("Mul", op("Gather", KEEP, end), rate) for end in (0, 1))
        start = op("Max", op("Sub", first, margin), 0)
        stop = op("Min", op("Add", last, margin), op("Mul", self._input.span.length, rate))
        return Span(rate, start, op("Sub", stop, start))

    def _translate(self, node: onnx.NodeProto, operands: list[Signal]) -> Signal:
        op, x = self.op, operands[0]
        match node.op_type, len(operands):
            case "Conv", 1:
                return self._convolve(node, x)
            case "ConvTranspose", 1:
                return self._upsample(node, x)
            case "Add", 2:
                like = operands[1] if operands[1].tiling else x
                return replace(like, values=op("Add", *(signals.retiled(op, s, like).values for s in operands)))
            # Each of these keeps the zero row zero.
            case "LeakyRelu" | "Tanh" | "Div", 1:
                return replace(x, values=op(node.op_type, x.values, *node.input[1:], **attributes_of(node)))
            case "Mul", 1 if not self._shapes.keys() & set(node.input):
                return x
            case "Transpose" | "Reshape", 1:
                return x
        raise GraphError(f"A graph with {node.op_type} cannot be tiled.")

    def _convolve(self, node: onnx.NodeProto, x: Signal) -> Signal:
        channels, _, kernel = self._shapes[node.input[1]]
        attributes = attributes_of(node)
        transform = cheapest(kernel, x.channels, channels, self._block_frames * x.span.rate, dft=self._dft)
        tiling = Tiling(x.span, len(transform.back), attributes["dilations"][0])
        taps = node.input[1]
        return signals.convolve(
            self.op,
            x,
            taps,
            self._bias(node, channels),
            tiling,
            transform,
            left=attributes["pads"][0],
            channels=channels,
        )

    def _upsample(self, node: onnx.NodeProto, x: Signal) -> Signal:
        """A transposed convolution is a short ordinary one whose output channels are `stride` phases."""
        op, attributes = self.op, attributes_of(node)
        _, channels, kernel = self._shapes[node.input[1]]
        stride, padding = attributes["strides"][0], attributes["pads"][0]
        count = -(-kernel // stride)
        weights = op.reshape(op("Pad", node.input[1], [0, 0, 0, 0, 0, -kernel % stride]), 0, 0, count, stride)
        taps = op.reshape(op("Transpose", weights, perm=[3, 1, 0, 2]), -1, x.channels, count)

        span = self.wanted(x.span.rate * stride, self._margins[node.output[0]])
        unpadded = op("Add", span.start, padding)
        first, skipped = op("Div", unpadded, stride), op("Mod", unpadded, stride)
        length = op("Div", op("Add", op("Add", skipped, span.length), stride - 1), stride)
        transform = cheapest(count, x.channels, stride * channels, self._block_frames * x.span.rate, dft=self._dft)
        transform = replace(transform, kernel=transform.kernel[:, ::-1])  # Its taps run backward in time.
        tiling = Tiling(Span(x.span.rate, first, length), len(transform.back), 1)
        bias = op("Tile", self._bias(node, channels), stride)
        folded = signals.convolve(op, x, taps, bias, tiling, transform, left=count - 1, channels=stride * channels)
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
                margin = -(-(margin + max(attributes["pads"])) // attributes["strides"][0])
            for name in node.input:
                margins[name] = max(margins[name], margin)
        return margins
