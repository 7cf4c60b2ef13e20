"""Most of a VITS voice's time goes into its last part, a HiFi-GAN. As a stage of its own, that runs on our kernels."""

import itertools
from pathlib import Path

import numpy as np
import onnx
import torch

from emg2speech.arrays import Float32
from emg2speech.runtime import Piper, VoiceSettings
from emg2speech.tolerances import compare
from emg2speech_engines.graph import usable_cores
from emg2speech_engines.onnx_runtime import CpuGraph
from emg2speech_export import torch_graph
from emg2speech_export.bundling.stages import Label, Part, windowed
from emg2speech_export.errors import ExportError
from emg2speech_export.models.hifigan import HifiGan, HifiGanConfig

_PREFIX = "dec."
_FIRST = "conv_pre"
_FEATURES = "features"
_BLOCK_FRAMES = 128
_SOUNDS = "ʃiː sˈɛlz fɹˈɛʃ wˈɔːtɚ"
Convolutions = dict[str, onnx.NodeProto]  # By the names of their modules.


def cut_off_vocoder(path: Path, settings: VoiceSettings) -> Part | None:
    """Leave in the file what comes before it. None, with the file as it was, if the voice is built another way."""
    expected = _run(path, settings)
    model = onnx.load(path, load_external_data=False)
    convolutions = {
        node.input[1].removeprefix(_PREFIX).removesuffix(".weight"): node
        for node in model.graph.node
        if node.op_type in ("Conv", "ConvTranspose") and node.input[1].startswith(_PREFIX)
    }
    try:
        vocoder = _hifigan(model, convolutions)
    except (KeyError, RuntimeError, ValueError):  # One with several speakers has a layer that ours lacks.
        return None
    _end_at(model.graph, convolutions[_FIRST].input[0])
    onnx.save(model, path)
    features = _run(path, settings)[0]
    found = torch_graph.reference(vocoder, features)
    agreement = compare(found.ravel(), expected.ravel(), output="audio", full_precision=True)
    if not agreement:
        raise ExportError(f"The voice's vocoder is not the HiFi-GAN that it seems to be: {agreement}.")

    def source(frames: int) -> Float32:
        return np.resize(features, (frames, features.shape[1]))

    label = Label(name="vocoder", description="the voice's HiFi-GAN", output="audio")
    stage = windowed(label, vocoder.context_frames, block_frames=_BLOCK_FRAMES)
    return Part.of(stage, vocoder, source, vocoder.context_frames)


def _run(path: Path, settings: VoiceSettings) -> Float32:
    return Piper(settings, CpuGraph(path, threads=usable_cores()))(_SOUNDS)


def _hifigan(model: onnx.ModelProto, convolutions: Convolutions) -> HifiGan:
    weights = {
        each.name.removeprefix(_PREFIX): torch.tensor(onnx.numpy_helper.to_array(each))
        for each in model.graph.initializer
        if each.name.startswith(_PREFIX)
    }
    width, inputs, _ = weights[f"{_FIRST}.weight"].shape

    def numbered(pattern: str) -> list[onnx.NodeProto]:
        names = itertools.takewhile(convolutions.__contains__, map(pattern.format, itertools.count()))
        return [convolutions[name] for name in names]

    def sizes(nodes: list[onnx.NodeProto], attribute: str) -> tuple[int, ...]:
        return tuple(onnx.helper.get_node_attr_value(node, attribute)[0] for node in nodes)

    is_paired = "resblocks.0.convs1.0" in convolutions
    dilated = "convs1" if is_paired else "convs"
    ups = numbered("ups.{}")
    firsts = numbered(f"resblocks.{{}}.{dilated}.0")
    count = len(firsts) // max(len(ups), 1)
    config = HifiGanConfig(
        resblock="1" if is_paired else "2",
        upsample_rates=sizes(ups, "strides"),
        upsample_kernel_sizes=sizes(ups, "kernel_shape"),
        upsample_initial_channel=width,
        resblock_kernel_sizes=sizes(firsts[:count], "kernel_shape"),
        resblock_dilation_sizes=tuple(
            sizes(numbered(f"resblocks.{block}.{dilated}.{{}}"), "dilations") for block in range(count)
        ),
    )
    vocoder = HifiGan(config, inputs)
    vocoder.load_state_dict({"conv_post.bias": torch.zeros(1)} | weights)
    return vocoder.eval()


def _end_at(graph: onnx.GraphProto, value: str) -> None:
    """Its output becomes that value, as (batch, time, features). What only the old output needed is dropped."""
    kept = [onnx.helper.make_node("Transpose", [value], [_FEATURES], perm=[0, 2, 1])]
    needed = {value}
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            kept.append(node)
            needed.update(node.input)
    weights = [each for each in graph.initializer if each.name in needed]
    output = onnx.helper.make_tensor_value_info(_FEATURES, onnx.TensorProto.FLOAT, None)
    graph.CopyFrom(onnx.helper.make_graph(kept[::-1], graph.name, graph.input, [output], weights))
