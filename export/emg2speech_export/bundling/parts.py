"""The stages that each family of model is made of."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from emg2speech import mel
from emg2speech.arrays import Float32
from emg2speech.bundles import Greedy, GriffinLim, Portable, Relabel, Spread, Stage, Whole
from emg2speech.runners import griffin_lim_context_frames
from emg2speech_engines.files import save_sharing_weights
from emg2speech_engines.operators import QUERY_BLOCK
from emg2speech_export import synthetic
from emg2speech_export.bundling.stages import Label, Part, on_host, stateful, whole, windowed
from emg2speech_export.bundling.tracing import trace_decoder
from emg2speech_export.bundling.word_encoder import word_encoder
from emg2speech_export.checkpoints.kmeans import has_published_units
from emg2speech_export.checkpoints.own import Checkpoint, CtcCheckpoint, DecoderCheckpoint
from emg2speech_export.checkpoints.tacotron import UnitTacotron
from emg2speech_export.errors import ExportError
from emg2speech_export.models.encoder import Encoder
from emg2speech_export.models.hifigan import HifiGan
from emg2speech_export.models.light_vocoder import LightVocoder
from emg2speech_export.models.phone_net import PhoneNet
from emg2speech_export.models.tds import Tds
from emg2speech_export.models.unit_decoder import UnitDecoder
from emg2speech_export.models.waveglow import MOST_FRAMES, WaveGlow

Vocoder = HifiGan | LightVocoder | WaveGlow | None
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
    parts: Parts = [_encoder(checkpoint)]
    causal = checkpoint.preprocessing.causal
    if isinstance(checkpoint, CtcCheckpoint) and checkpoint.heads[0].name == "units":
        rate_hz = checkpoint.preprocessing.frame_rate_hz(checkpoint.input)
        label = Label(name="units", description="greedy CTC", output="units", frame_rate_hz=rate_hz)
        parts.append(on_host(label, Greedy(symbols=len(checkpoint.heads[0].symbols))))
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
    label = Label(name="vocoder", description="HiFi-GAN", output="audio")
    if vocoder is None:
        context = griffin_lim_context_frames(_GRIFFIN_LIM_ITERATIONS)
        return windowed(
            replace(label, description="Griffin-Lim"),
            (context, context),
            block_frames=_GRIFFIN_LIM_BLOCK_FRAMES,
            variants=[GriffinLim(iterations=_GRIFFIN_LIM_ITERATIONS)],
        )
    source = synthetic.synthetic_mel
    if isinstance(vocoder, LightVocoder):
        # Its phases need every bit, and it is too small to gain from fp16.
        portable = Portable(file="vocoder.onnx", allows_fp16=False)
        return Part.of(stateful(replace(label, description="light"), vocoder, source, portable), vocoder, source)
    if isinstance(vocoder, WaveGlow):
        entire = whole(replace(label, description="WaveGlow"), max_frames=MOST_FRAMES)
        # A frame takes five billion operations, so the checks are short.
        return replace(Part.of(entire, vocoder, source), lengths=(1, 2, 3, 21), check_frames=12)
    stage = windowed(
        label,
        vocoder.context_frames,
        block_frames=_VOCODER_BLOCK_FRAMES,
        streaming=stateful(label, vocoder, source, Portable(file="vocoder.streaming.onnx")) if causal else None,
    )
    return Part.of(stage, vocoder, source, vocoder.context_frames)


def _encoder(checkpoint: Checkpoint | CtcCheckpoint) -> Part:
    model = checkpoint.encoder
    source = partial(synthetic.synthetic_input, checkpoint.input, checkpoint.preprocessing)
    rate_hz = checkpoint.preprocessing.frame_rate_hz(checkpoint.input)
    label = Label(
        name="encoder",
        description=model.config.family,
        output="mel" if isinstance(checkpoint, Checkpoint) else "scores",
        frame_rate_hz=rate_hz,
    )
    stage: Stage
    if isinstance(model, PhoneNet):
        return word_encoder(label, model, source, checkpoint.save)
    if isinstance(model, Tds):
        return Part.of(stateful(label, model, source), model, source, [model.config.kernel - 1])
    if isinstance(model, Encoder):
        if model.context_frames:
            stage = windowed(label, model.context_frames, block_frames=_LONG_BLOCK_FRAMES)
        else:
            stage = stateful(label, model, source, single_pass=True)
        return Part.of(stage, model, source, (QUERY_BLOCK, model.config.left + 1, model.config.right + 1))
    stage = whole(label, max_frames=round(_LONGEST_ECHO_SECONDS * rate_hz))
    step = model.config.time_reduction
    return replace(Part.of(stage, model, source), lengths=(1, step, step + 1, 37 * step + 5), check_frames=200)


def _by_unit(name: str, description: str) -> Label:
    """For a stage whose frames are units, and whose output means something only to the next."""
    return Label(name=name, description=description, output="features", frame_rate_hz=None)


def _unit_decoder(saved: DecoderCheckpoint, encoder: CtcCheckpoint) -> Parts:
    if "centres" not in encoder.extras or not torch.equal(saved.centres, encoder.extras["centres"]):
        remedy = "Train one with: emg2speech-train decoder" if encoder.clusters else "Use the published Tacotron 2"
        raise ExportError(f"That unit decoder was made for other clusters than this model's. {remedy}.")
    return decoder_parts(saved.decoder)


def decoder_parts(decoder: UnitDecoder) -> Parts:
    """From units, or a voice's phones, to mel."""
    units = partial(synthetic.synthetic_units, decoder.config.units)
    features = partial(synthetic.noise, (decoder.config.width + 2,))
    # A duration that is a little out moves every later frame.
    exact = Portable(file="timing.onnx", allows_fp16=False)
    timing = stateful(_by_unit("timing", "unit durations"), decoder.timing, units, exact)
    drawing = stateful(Label(name="mel", description="unit decoder", output="mel"), decoder.drawing, features)
    return [
        Part.of(timing, decoder.timing, units),
        on_host(_by_unit("spread", "units to frames"), Spread()),
        Part.of(drawing, decoder.drawing, features),
    ]


def _tacotron(saved: UnitTacotron, encoder: CtcCheckpoint) -> Parts:
    count = len(encoder.heads[0].symbols)
    known = max(saved.symbols, default=0) + 1
    if not has_published_units(encoder):
        raise ExportError(
            "Tacotron 2 was made for the published clusters, and this model has its own. "
            "Train a decoder for them with: emg2speech-train decoder. Or train again with the recipe's kmeans."
        )
    if not 0.9 * count <= known <= count:
        raise ExportError(f"That Tacotron 2 was made for {known} clusters, but this model has {count}.")
    model = saved.model
    table = Relabel(symbols=tuple(saved.symbols.get(unit) for unit in range(count)), collapse=saved.collapse)
    symbols = partial(synthetic.synthetic_units, model.reader.config.n_symbols)
    lengths = (1, 2, 9)

    def on_cpu(name: str, max_frames: int) -> Whole:
        portable = Portable(file=f"{name}.onnx", cpu_only=True)
        return whole(_by_unit(name, "Tacotron 2"), max_frames=max_frames, variants=[portable])

    def write_decoder(folder: Path) -> None:
        save_sharing_weights({"decoder.onnx": trace_decoder(model.decoder.step)}, folder, "decoder.weights")

    def memory(frames: int) -> Float32:
        return reader.reference(symbols(frames))

    reader = Part.of(on_cpu("reader", _MOST_TACOTRON_UNITS), model.reader, symbols)
    decoder = Part.of(on_cpu("decoder", _MOST_TACOTRON_UNITS + 2), model.decoder, memory)
    reach = model.postnet.context_frames
    postnet = windowed(Label(name="postnet", description="Tacotron 2", output="mel"), reach, block_frames=512)
    return [
        on_host(_by_unit("symbols", "Tacotron 2"), table),
        replace(reader, lengths=(*lengths, 200), check_frames=9),
        replace(decoder, write=write_decoder, lengths=lengths, check_frames=2),
        Part.of(postnet, model.postnet, partial(synthetic.noise, (mel.BINS,)), reach),
    ]
