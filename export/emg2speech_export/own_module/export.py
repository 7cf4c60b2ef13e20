"""Export a user's own `nn.Module`."""

import copy
import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from emg2speech import mel
from emg2speech.arrays import Float32
from emg2speech.preprocessing import Feed, InputSpec, Preprocessing, amplitude
from emg2speech.recordings import Emg, as_recording
from emg2speech_engines.files import save_sharing_weights
from emg2speech_engines.graph import INPUT, OUTPUT, TIME
from emg2speech_export.bundling.assembly import Blueprint, assemble
from emg2speech_export.bundling.parts import Parts, vocoder_part
from emg2speech_export.bundling.stages import Label, Part, whole
from emg2speech_export.bundling.tracing import export_graph
from emg2speech_export.checkpoints.recognize import load_vocoder
from emg2speech_export.errors import ExportError
from emg2speech_export.own_module.mamba import with_our_mamba
from emg2speech_export.synthetic import synthetic_emg
from emg2speech_export.torch_graph import TorchGraph


def export(
    module: nn.Module,
    out: str | os.PathLike[str],
    *,
    input: InputSpec,
    example: Emg | Tensor,
    preprocessing: Preprocessing | None = None,
    mel_normalizer: tuple[ArrayLike, ArrayLike] | None = None,
    vocoder: str | os.PathLike[str] | None = None,
    max_seconds: float = 60.0,
) -> None:
    """Validate `module`, from (batch, samples, channels) to (batch, frames, 80), and write it as a bundle.

    `example` is a raw recording, which also gives the usual amplitude, or a tensor as the module takes it. It is
    not stored. `preprocessing` defaults to Gaddy's. `mel_normalizer` is (mean, std), if the output is normalised.
    `vocoder` is a checkpoint's path; without one the bundle uses Griffin-Lim. `module` itself is left unchanged.
    """
    preprocessing = preprocessing or Preprocessing()
    max_frames = int(max_seconds * mel.FRAME_RATE_HZ)
    try:
        spec = msgspec.convert(msgspec.to_builtins(input), InputSpec)
        preprocessing.check(spec)
        if preprocessing.frame_shape(spec) != (mel.SAMPLES_PER_FRAME, spec.channels):
            raise ValueError("a module takes samples of every channel, through a frame or causal_frame step")
    except ValueError as error:
        raise ExportError(f"The input or its preprocessing is wrong: {error}.") from error
    frames, spec = _example_frames(example, spec, preprocessing)
    if not 2 <= len(frames) < max_frames:
        raise ExportError(
            f"The example has {len(frames)} frames. Give one of 2 to {max_frames - 1}, or raise max_seconds."
        )
    wrapped = _OnFrames(with_our_mamba(copy.deepcopy(module).cpu().float()), mel_normalizer).eval()
    reference = partial(_reference, wrapped)
    reference(frames)

    stage = whole(Label(name="encoder", description=type(module).__name__, output="mel"), max_frames=max_frames)
    lengths = [n for n in sorted({1, 2, 17, len(frames) + 1, 201}) if n < max_frames and _accepts(reference, spec, n)]
    synthetic = partial(synthetic_emg, channels=spec.channels)
    part = Part(
        stage=stage,
        model=wrapped,
        write=partial(_write, wrapped, frames),
        reference=reference,
        lengths=[*lengths, max_frames],
        synthetic=synthetic,
        check_frames=len(frames),
    )
    generator = load_vocoder(Path(vocoder)) if vocoder else None
    parts: Parts = [part, vocoder_part(generator, causal=preprocessing.causal)]
    blueprint = Blueprint(input=spec, preprocessing=preprocessing, parts=parts)
    assemble(blueprint, Path(out), log=logging.getLogger("emg2speech").info)


def _example_frames(example: Any, spec: InputSpec, preprocessing: Preprocessing) -> tuple[Float32, InputSpec]:
    if isinstance(example, Tensor):
        example = example.detach().float().cpu().numpy()
    if isinstance(example, np.ndarray) and example.ndim == 3:
        if example.shape[2] != spec.channels:
            raise ExportError(f"The example has shape {example.shape}, not (batch, samples, {spec.channels}).")
        samples = example[0, : example.shape[1] // mel.SAMPLES_PER_FRAME * mel.SAMPLES_PER_FRAME]
        return samples.reshape(-1, mel.SAMPLES_PER_FRAME, spec.channels).astype(np.float32), spec
    feed = Feed(as_recording(example, {}), spec, preprocessing, "the module")
    level = spec.amplitude or amplitude(feed.filtered().signal)
    return feed.preprocessed().frames, msgspec.structs.replace(spec, amplitude=level)


class _OnFrames(nn.Module):
    def __init__(self, module: nn.Module, normalizer: tuple[ArrayLike, ArrayLike] | None) -> None:
        super().__init__()
        self.module = module
        self.mean, self.std = (
            nn.Buffer(torch.as_tensor(value, dtype=torch.float32, device="cpu").detach().flatten())
            for value in normalizer or (0, 1)
        )
        if not {len(self.mean), len(self.std)} <= {1, mel.BINS}:
            raise ExportError(f"mel_normalizer must be (mean, std), each one number or {mel.BINS} of them.")

    def forward(self, frames: Tensor) -> tuple[Tensor]:
        out = self.module(frames.flatten(1, 2))
        if not isinstance(out, Tensor) or out.ndim != 3 or out.shape[2] != mel.BINS:
            found = f"shape {tuple(out.shape)}" if isinstance(out, Tensor) else f"a {type(out).__name__}"
            raise ExportError(f"The module returns {found}, not one tensor of (batch, frames, {mel.BINS}).")
        return (out * self.std + self.mean,)


def _reference(wrapped: nn.Module, frames: Float32) -> Float32:
    try:
        result: Float32 = TorchGraph(wrapped).run({INPUT: frames[None]})[OUTPUT][0]
    except ExportError:
        raise
    except (RuntimeError, ValueError, IndexError) as error:
        raise ExportError(f"The module fails on {len(frames)} frames: {error}") from error
    return result


def _accepts(reference: Callable[[Float32], Float32], spec: InputSpec, frames: int) -> bool:
    """A module may have a shortest input of its own."""
    try:
        return bool(reference(synthetic_emg(frames, spec.channels)).size)
    except ExportError:
        return False


def _write(wrapped: nn.Module, frames: Float32, folder: Path) -> None:
    try:
        graph = export_graph(wrapped, {INPUT: torch.from_numpy(frames[None])}, {INPUT: (1,)})
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise ExportError(f"PyTorch cannot export the module with a free length: {cause}") from error
    graph.graph.input[0].type.tensor_type.shape.dim[1].dim_param = TIME
    save_sharing_weights({"encoder.onnx": graph}, folder, "encoder.weights")
