"""Describe each model as a stage, and write the graphs that the description names."""

from pathlib import Path

import onnx
from torch import nn

from emg2speech import griffin_lim, mel
from emg2speech.manifest import GriffinLim, Portable, SinglePass, Stage, Stateful, Tiled, Variant, Windowed
from emg2speech_engines.files import save_sharing_weights
from emg2speech_engines.tiling.rewrite import tiled
from emg2speech_export.models import flat
from emg2speech_export.models.encoder import Encoder
from emg2speech_export.models.hifigan import HifiGan
from emg2speech_export.models.light_vocoder import LightVocoder
from emg2speech_export.tracing import trace

# Longer than the largest fixed shape, so that every shape must carry state to pass the check.
CHECK_FRAMES = 520
_STATEFUL_BLOCK_FRAMES = 512
_SINGLE_PASS_FRAMES = 2048
# Gaddy's model looks 597 frames either way, so small blocks would be mostly context.
_WINDOWED_ENCODER_BLOCK_FRAMES = 4096
# Small enough that a block's activations stay in the processor's cache.
_VOCODER_BLOCK_FRAMES = 128
_GRIFFIN_LIM_ITERATIONS = 24
_GRIFFIN_LIM_BLOCK_FRAMES = 1024


def encoder_stage(encoder: Encoder) -> Stage:
    portable, description = Portable(file="encoder.onnx"), encoder.config.family
    if context := encoder.context_frames:
        return _windowed("encoder", description, (portable,), context, _WINDOWED_ENCODER_BLOCK_FRAMES)
    step = flat.StreamStep(encoder, (mel.SAMPLES_PER_FRAME, encoder.config.channels))
    # Flushing a delay costs as much as that many more frames, which a short recording would feel.
    single = SinglePass(file="encoder.single-pass.onnx", max_frames=_SINGLE_PASS_FRAMES)
    return _stateful("encoder", description, (portable, single) if step.delay_frames else (portable,), step)


def vocoder_stage(vocoder: HifiGan | LightVocoder | None, *, causal: bool) -> Stage:
    """`causal` is whether what comes before it can stream."""
    if vocoder is None:
        context = griffin_lim.context_frames(_GRIFFIN_LIM_ITERATIONS)
        host = GriffinLim(iterations=_GRIFFIN_LIM_ITERATIONS)
        return _windowed("vocoder", "Griffin-Lim", (host,), (context, context), _GRIFFIN_LIM_BLOCK_FRAMES)
    if isinstance(vocoder, LightVocoder):
        # Its phases need every bit, and it is too small to gain from fp16.
        portable = Portable(file="vocoder.onnx", allows_fp16=False)
        return _stateful("vocoder", "light", (portable,), flat.StreamStep(vocoder, (mel.BINS,)))
    description, streaming = "HiFi-GAN", None
    if causal:
        step = flat.StreamStep(vocoder, (mel.BINS,))
        streaming = _stateful("vocoder", description, (Portable(file="vocoder.streaming.onnx"),), step)
    variants = (Portable(file="vocoder.onnx"), Tiled(file="vocoder.tiled.onnx"))
    return _windowed("vocoder", description, variants, vocoder.context_frames, _VOCODER_BLOCK_FRAMES, streaming)


def write_graphs(stage: Stage, model: nn.Module, frame_shape: tuple[int, ...], folder: Path) -> None:
    graphs: dict[str, onnx.ModelProto] = {}
    for form in stage.forms:
        module = flat.StreamStep(model, frame_shape) if isinstance(form, Stateful) else flat.SinglePass(model)
        graphs[form.portable.file] = trace(module, frame_shape)
    if single := stage.find(SinglePass):
        graphs[single.file] = trace(flat.SinglePass(model), frame_shape)
    if fast := stage.find(Tiled):
        graphs[fast.file] = tiled(graphs[stage.portable.file], block_frames=_VOCODER_BLOCK_FRAMES)
    save_sharing_weights(graphs, folder, f"{stage.name}.weights")


def _stateful(name: str, description: str, variants: tuple[Variant, ...], step: flat.StreamStep) -> Stateful:
    return Stateful(
        name=name,
        description=description,
        output="mel" if name == "encoder" else "audio",
        variants=variants,
        delay_frames=step.delay_frames,
        block_frames=_STATEFUL_BLOCK_FRAMES,
        state_size=step.state_size,
    )


def _windowed(
    name: str,
    description: str,
    variants: tuple[Variant, ...],
    context: tuple[int, int],
    block_frames: int,
    streaming: Stateful | None = None,
) -> Windowed:
    return Windowed(
        name=name,
        description=description,
        output="mel" if name == "encoder" else "audio",
        variants=variants,
        left_frames=context[0],
        right_frames=context[1],
        block_frames=block_frames,
        streaming=streaming,
    )
