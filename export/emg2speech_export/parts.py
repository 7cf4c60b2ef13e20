"""The stages that each family of model is made of."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from emg2speech import griffin_lim, mel
from emg2speech.manifest import Greedy, GriffinLim, Portable, Relabel, Spread, Stage, Tiled, TiledBf16, Whole
from emg2speech_engines.files import save_sharing_weights
from emg2speech_engines.operators import QUERY_BLOCK
from emg2speech_export import synthetic
from emg2speech_export.checkpoints.own import Checkpoint, CtcCheckpoint, DecoderCheckpoint
from emg2speech_export.checkpoints.tacotron import UnitTacotron
from emg2speech_export.errors import ExportError
from emg2speech_export.models.encoder import Encoder
from emg2speech_export.models.hifigan import HifiGan
from emg2speech_export.models.light_vocoder import LightVocoder
from emg2speech_export.models.tds import Tds
from emg2speech_export.stages import Part, on_host, stateful, windowed
from emg2speech_export.tracing import trace_decoder

Vocoder = HifiGan | LightVocoder | None
Decoder = DecoderCheckpoint | UnitTacotron | None
Parts = list[Part | Stage]  # A bare stage runs on the host.

# Gaddy's model looks 597 frames either way, so small blocks would be mostly context.
_LONG_BLOCK_FRAMES = 4096
# Small enough that a block's activations stay in the processor's cache.
_VOCODER_BLOCK_FRAMES = 128
_GRIFFIN_LIM_ITERATIONS = 24
_GRIFFIN_LIM_BLOCK_FRAMES = 1024
_LONGEST_ECHO_SECONDS = 60
_MOST_TACOTRON_UNITS = 500  # About 15 s, which leaves room under its limit of 2000 frames.


def parts_of(checkpoint: Checkpoint | CtcCheckpoint, decoder: Decoder, vocoder: Vocoder) -> Parts:
    parts, causal = list[Part | Stage]([_encoder(checkpoint)]), checkpoint.preprocessing.causal
    if isinstance(checkpoint, CtcCheckpoint) and checkpoint.heads[0].name == "units":
        count, rate_hz = len(checkpoint.heads[0].symbols), checkpoint.preprocessing.frame_rate_hz(checkpoint.input)
        fields = {"name": "units", "description": "greedy CTC", "output": "units", "frame_rate_hz": rate_hz}
        parts.append(on_host(Greedy(symbols=count), **fields))
        if isinstance(decoder, UnitTacotron):
            return [*parts, *_tacotron(decoder, checkpoint), vocoder_part(vocoder, causal=False)]
        if decoder:
            return [*parts, *_unit_decoder(decoder, checkpoint), vocoder_part(vocoder, causal=causal)]
    elif decoder:
        raise ExportError("This model predicts no units. Drop --unit-decoder.")
    if isinstance(checkpoint, Checkpoint):
        return [*parts, vocoder_part(vocoder, causal=causal)]
    if vocoder:
        raise ExportError("This model predicts no mel for a vocoder. A unit model also needs --unit-decoder.")
    return parts


def vocoder_part(vocoder: Vocoder, *, causal: bool) -> Part | Stage:
    """`causal` is whether what comes before it can stream."""
    fields: dict[str, Any] = {"name": "vocoder", "output": "audio", "description": "HiFi-GAN"}
    if vocoder is None:
        context, host = (
            griffin_lim.context_frames(_GRIFFIN_LIM_ITERATIONS),
            GriffinLim(iterations=_GRIFFIN_LIM_ITERATIONS),
        )
        fields |= {"description": "Griffin-Lim", "variants": (host,)}
        return windowed((context, context), block_frames=_GRIFFIN_LIM_BLOCK_FRAMES, **fields)
    source = synthetic.synthetic_mel
    if isinstance(vocoder, LightVocoder):
        # Its phases need every bit, and it is too small to gain from fp16.
        portable = Portable(file="vocoder.onnx", allows_fp16=False)
        fields["description"] = "light"
        return Part.of(stateful(vocoder, source, portable, **fields), vocoder, source)
    live = stateful(vocoder, source, Portable(file="vocoder.streaming.onnx"), **fields) if causal else None
    variants = (Portable(file="vocoder.onnx"), Tiled(file="vocoder.tiled.onnx"), TiledBf16(file="vocoder.bf16.onnx"))
    reach = vocoder.context_frames
    stage = windowed(reach, block_frames=_VOCODER_BLOCK_FRAMES, variants=variants, streaming=live, **fields)
    return Part.of(stage, vocoder, source, reach)


def _encoder(checkpoint: Checkpoint | CtcCheckpoint) -> Part:
    model, spec, steps = checkpoint.encoder, checkpoint.input, checkpoint.preprocessing
    source, rate_hz = partial(synthetic.synthetic_input, spec, steps), steps.frame_rate_hz(spec)
    fields: dict[str, Any] = {"name": "encoder", "description": model.config.family, "frame_rate_hz": rate_hz}
    fields["output"] = "mel" if isinstance(checkpoint, Checkpoint) else "scores"
    if isinstance(model, Tds):
        return Part.of(stateful(model, source, **fields), model, source, [model.config.kernel - 1])
    if isinstance(model, Encoder):
        stage: Stage = (
            windowed(context, block_frames=_LONG_BLOCK_FRAMES, **fields)
            if (context := model.context_frames)
            else stateful(model, source, single_pass=True, **fields)
        )
        return Part.of(stage, model, source, (QUERY_BLOCK, model.config.left + 1, model.config.right + 1))
    variants = (Portable(file="encoder.onnx"), Tiled(file="encoder.tiled.onnx"))
    stage = Whole(variants=variants, max_frames=round(_LONGEST_ECHO_SECONDS * rate_hz), **fields)
    step = model.config.time_reduction
    return replace(Part.of(stage, model, source), lengths=(1, step, step + 1, 37 * step + 5), check_frames=200)


def _unit_decoder(saved: DecoderCheckpoint, encoder: CtcCheckpoint) -> Parts:
    if "centres" not in encoder.extras or not torch.equal(saved.centres, encoder.extras["centres"]):
        remedy = "Train one with: emg2speech-train decoder" if encoder.clusters else "Use the published Tacotron 2"
        raise ExportError(f"That unit decoder was made for other clusters than this model's. {remedy}.")
    timing, drawing, config = saved.decoder.timing, saved.decoder.drawing, saved.decoder.config
    units, features = partial(synthetic.synthetic_units, config.units), partial(synthetic.noise, (config.width + 2,))
    fields: dict[str, Any] = {"output": "features", "frame_rate_hz": None}
    # A duration that is a little out moves every later frame.
    exact = Portable(file="timing.onnx", allows_fp16=False)
    return [
        Part.of(stateful(timing, units, exact, name="timing", description="unit durations", **fields), timing, units),
        on_host(Spread(), name="spread", description="units to frames", **fields),
        Part.of(stateful(drawing, features, name="mel", description="unit decoder", output="mel"), drawing, features),
    ]


def _tacotron(saved: UnitTacotron, encoder: CtcCheckpoint) -> Parts:
    count, model, config = len(encoder.heads[0].symbols), saved.model, saved.model.reader.config
    if encoder.clusters:
        raise ExportError(
            "Tacotron 2 was made for the published clusters, and this model has its own. "
            "Train a decoder for them with: emg2speech-train decoder."
        )
    if not 0.9 * count <= (known := max(saved.symbols, default=0) + 1) <= count:
        raise ExportError(f"That Tacotron 2 was made for {known} clusters, but this model has {count}.")
    fields: dict[str, Any] = {"output": "features", "frame_rate_hz": None, "description": "Tacotron 2"}
    table = Relabel(symbols=tuple(saved.symbols.get(unit) for unit in range(count)), collapse=saved.collapse)
    symbols, lengths = partial(synthetic.synthetic_units, config.n_symbols), (1, 2, 9)

    def whole(name: str, extra_frames: int) -> Whole:
        portable = Portable(file=f"{name}.onnx", cpu_only=True)
        return Whole(name=name, variants=(portable,), max_frames=_MOST_TACOTRON_UNITS + extra_frames, **fields)

    def write_decoder(folder: Path) -> None:
        save_sharing_weights({"decoder.onnx": trace_decoder(model.decoder.step)}, folder, "decoder.weights")

    reader = replace(Part.of(whole("reader", 0), model.reader, symbols), lengths=(*lengths, 200), check_frames=9)
    decoder = Part.of(whole("decoder", 2), model.decoder, lambda frames: reader.reference(symbols(frames)))
    reach, rough = model.postnet.context_frames, partial(synthetic.noise, (mel.BINS,))
    postnet = windowed(reach, name="postnet", description="Tacotron 2", output="mel", block_frames=512)
    return [
        on_host(table, name="symbols", **fields),
        reader,
        replace(decoder, write=write_decoder, lengths=lengths, check_frames=2),
        Part.of(postnet, model.postnet, rough, reach),
    ]
