"""Write a model's graphs into a folder, and describe them as a stage."""

from pathlib import Path

from emg2speech import griffin_lim, mel
from emg2speech.manifest import GriffinLim, Portable, SinglePass, Stage, Stateful, Tiled, Windowed
from emg2speech.preprocessing import SAMPLES_PER_FRAME
from emg2speech_engines.files import save_sharing_weights
from emg2speech_engines.tiling.rewrite import tiled
from emg2speech_export.models.encoder import Encoder
from emg2speech_export.models.hifigan import HifiGan
from emg2speech_export.tracing import stream_layout, trace

_STATEFUL_BLOCK_FRAMES = 512
_SINGLE_PASS_FRAMES = 2048
# Gaddy's model looks 597 frames either way, so small blocks would be mostly context.
_WINDOWED_ENCODER_BLOCK_FRAMES = 4096
# Small enough that a block's activations stay in the processor's cache.
_VOCODER_BLOCK_FRAMES = 128
_GRIFFIN_LIM_ITERATIONS = 24
_GRIFFIN_LIM_BLOCK_FRAMES = 1024


def encoder_stage(encoder: Encoder, folder: Path) -> Stage:
    shape = (SAMPLES_PER_FRAME, encoder.config.channels)
    description = f"{encoder.config.family}, {sum(p.numel() for p in encoder.parameters()):,} parameters"
    portable = Portable(file="encoder.onnx")
    if context := encoder.context_frames:
        save_sharing_weights({portable.file: trace(encoder, shape)}, folder, "encoder.weights")
        return Windowed(
            name="encoder",
            description=description,
            output="mel",
            variants=(portable,),
            left_frames=context[0],
            right_frames=context[1],
            block_frames=_WINDOWED_ENCODER_BLOCK_FRAMES,
        )
    layout = stream_layout(encoder, shape)
    single = SinglePass(file="encoder.single-pass.onnx", max_frames=_SINGLE_PASS_FRAMES)
    graphs = {portable.file: trace(encoder, shape, layout), single.file: trace(encoder, shape)}
    save_sharing_weights(graphs, folder, "encoder.weights")
    return Stateful(
        name="encoder",
        description=description,
        output="mel",
        variants=(portable, single),
        delay_frames=layout.delay_frames,
        block_frames=_STATEFUL_BLOCK_FRAMES,
        state=layout.state,
    )


def hifigan_stage(vocoder: HifiGan, folder: Path) -> Stage:
    portable, fast = Portable(file="vocoder.onnx"), Tiled(file="vocoder.tiled.onnx")
    graph = trace(vocoder, (mel.BINS,))
    graphs = {portable.file: graph, fast.file: tiled(graph, block_frames=_VOCODER_BLOCK_FRAMES)}
    save_sharing_weights(graphs, folder, "vocoder.weights")
    left, right = vocoder.context_frames
    return Windowed(
        name="vocoder",
        description=f"HiFi-GAN, {sum(p.numel() for p in vocoder.parameters()):,} parameters",
        output="audio",
        variants=(portable, fast),
        left_frames=left,
        right_frames=right,
        block_frames=_VOCODER_BLOCK_FRAMES,
    )


def griffin_lim_stage() -> Stage:
    context = griffin_lim.context_frames(_GRIFFIN_LIM_ITERATIONS)
    return Windowed(
        name="vocoder",
        description=f"Griffin-Lim, {_GRIFFIN_LIM_ITERATIONS} iterations",
        output="audio",
        variants=(GriffinLim(iterations=_GRIFFIN_LIM_ITERATIONS),),
        left_frames=context,
        right_frames=context,
        block_frames=_GRIFFIN_LIM_BLOCK_FRAMES,
    )
