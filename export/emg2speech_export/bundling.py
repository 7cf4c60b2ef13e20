"""Export models, validate them, and write them as a bundle."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from emg2speech.arrays import Float32
from emg2speech.bundle import Bundle, sha256
from emg2speech.manifest import MANIFEST, Manifest, Stage
from emg2speech.preprocessing import InputSpec, Preprocessing
from emg2speech_engines.graph import INPUT
from emg2speech_engines.operators import QUERY_BLOCK
from emg2speech_engines.tensorrt.libraries import Build
from emg2speech_export import stages, targets, validation
from emg2speech_export.checkpoints.own import Checkpoint
from emg2speech_export.drafts import drafting
from emg2speech_export.models.hifigan import HifiGan
from emg2speech_export.models.light_vocoder import LightVocoder
from emg2speech_export.synthetic import synthetic_emg, synthetic_mel
from emg2speech_export.torch_graph import reference

Log = Callable[[str], None]
Vocoder = HifiGan | LightVocoder | None

_CHECK_FILE = "check.npz"


@dataclass(frozen=True)
class Part:
    """A stage on its way into a bundle."""

    stage: Stage
    model: nn.Module
    write: Callable[[Path], None]
    reference: Callable[[Float32], Float32]
    lengths: Sequence[int]  # Those to validate, ascending.
    synthetic: Callable[[int], Float32]  # An input of so many frames.
    check_frames: int = stages.CHECK_FRAMES


def write_bundle(
    checkpoint: Checkpoint, vocoder: Vocoder, out: Path, *, build: Build | None = None, log: Log = print
) -> Manifest:
    encoder, config = checkpoint.encoder.eval(), checkpoint.encoder.config
    windows = (QUERY_BLOCK, config.left + 1, config.right + 1)
    part = _part(stages.encoder_stage(encoder), encoder, windows, partial(synthetic_emg, channels=config.channels))
    return assemble(part, checkpoint.input, checkpoint.preprocessing, vocoder, out, build=build, log=log)


def assemble(
    encoder: Part, spec: InputSpec, steps: Preprocessing, vocoder: Vocoder, out: Path, *, build: Build | None, log: Log
) -> Manifest:
    with drafting(out) as folder:
        last, parts = stages.vocoder_stage(vocoder and vocoder.eval(), causal=steps.causal), [encoder]
        if vocoder:
            parts.append(_part(last, vocoder, getattr(vocoder, "context_frames", (2,)), synthetic_mel))
        check = {INPUT: (frames := encoder.synthetic(encoder.check_frames))}
        described = [encoder.stage, last]
        for index, part in enumerate(parts):
            log(f"Exporting the {part.stage.name}")
            part.write(folder)
            result = validation.validate(
                part.stage, folder, part.reference, part.synthetic(part.lengths[-1]), part.lengths
            )
            log(f"  It agrees with PyTorch from {part.lengths[0]} to {part.lengths[-1]} frames: {result}")
            with FlopCounterMode(display=False) as counter:
                check[part.stage.name] = frames = part.reference(frames)
            described[index] = msgspec.structs.replace(
                part.stage,
                parameters=sum(parameter.numel() for parameter in part.model.parameters()),
                operations_per_frame=counter.get_total_flops() // len(frames),
            )
        np.savez(folder / _CHECK_FILE, allow_pickle=False, **check)
        manifest = Manifest(
            input=spec, preprocessing=steps, stages=tuple(described), check=_CHECK_FILE, sha256=_hashes(folder)
        )
        return _finish(Bundle(str(out), folder, manifest), build, log)


def add_engines(bundle: Bundle, out: Path, build: Build, *, log: Log = print) -> Manifest:
    """Write `bundle` with engines to `out`, which may be its own folder."""
    with drafting(out) as folder:
        for name in bundle.manifest.sha256:
            shutil.copyfile(bundle.folder / name, folder / name)
        return _finish(Bundle(str(out), folder, bundle.manifest), build, log)


def _part(stage: Stage, model: nn.Module, windows: Sequence[int], synthetic: Callable[[int], Float32]) -> Part:
    write = partial(stages.write_graphs, stage, model, synthetic(1).shape[1:])
    return Part(stage, model, write, partial(reference, model), validation.lengths_to_check(stage, windows), synthetic)


def _finish(draft: Bundle, build: Build | None, log: Log) -> Manifest:
    manifest = draft.manifest
    if build:
        built = tuple(targets.with_engines(draft, stage, build, log) for stage in manifest.stages)
        manifest = msgspec.structs.replace(manifest, stages=built, sha256=_hashes(draft.folder))
    (draft.folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return manifest


def _hashes(folder: Path) -> dict[str, str]:
    return {path.name: sha256(path) for path in sorted(folder.iterdir())}
