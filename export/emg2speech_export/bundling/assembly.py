"""Write a bundle, one way: each model becomes graphs, the graphs are checked, and the manifest describes them."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Protocol

import msgspec
import numpy as np
from torch.utils.flop_counter import FlopCounterMode

from emg2speech.arrays import Float32
from emg2speech.bundles import (
    FORMAT_VERSION,
    MANIFEST,
    Bundle,
    Clusters,
    GriffinLim,
    Head,
    Lexicon,
    Manifest,
    Stage,
    sha256,
)
from emg2speech.preprocessing import InputSpec, Preprocessing
from emg2speech.runtime import Progress
from emg2speech.storage import write_whole
from emg2speech_engines.graph import INPUT
from emg2speech_engines.tensorrt.ladder import Ladder
from emg2speech_export.bundling.drafts import drafting
from emg2speech_export.bundling.parts import Decoder, Parts, Vocoder, parts_of
from emg2speech_export.bundling.stages import CHECK_FRAMES, Part
from emg2speech_export.bundling.targets import with_engines
from emg2speech_export.bundling.validation import validate
from emg2speech_export.checkpoints.own import Checkpoint, CtcCheckpoint

_CHECK_FILE = "check.npz"
_NO_VOCODER = (
    "With no --vocoder the bundle uses Griffin-Lim, which sounds metallic and delays a stream by 1.1 s. "
    "HiFi-GAN V1 sounds best, and delays it by 0.15 s. The light vocoder adds no delay. See docs/exporting.md."
)


class Writable(Protocol):
    """A language."""

    def write(self, folder: Path, heads: Sequence[Head], log: Progress) -> Lexicon: ...


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """All that goes into a bundle."""

    input: InputSpec
    preprocessing: Preprocessing
    parts: Parts
    heads: tuple[Head, ...] = ()
    clusters: Clusters | None = None
    centres: Float32 | None = None  # Of the clusters.
    vocabulary: Writable | None = None


def write_bundle(
    checkpoint: Checkpoint | CtcCheckpoint,
    vocoder: Vocoder,
    out: Path,
    *,
    decoder: Decoder = None,
    vocabulary: Writable | None = None,
    ladder: Ladder | None = None,
    log: Progress = print,
) -> Manifest:
    blueprint = Blueprint(
        input=checkpoint.input,
        preprocessing=checkpoint.preprocessing,
        parts=parts_of(checkpoint, decoder, vocoder),
        vocabulary=vocabulary,
    )
    if isinstance(checkpoint, CtcCheckpoint):
        centres = checkpoint.extras["centres"].numpy() if "centres" in checkpoint.extras else None
        blueprint = replace(blueprint, heads=checkpoint.heads, clusters=checkpoint.clusters, centres=centres)
    return assemble(blueprint, out, ladder=ladder, log=log)


def assemble(blueprint: Blueprint, out: Path, *, ladder: Ladder | None = None, log: Progress) -> Manifest:
    with drafting(out) as folder:
        lexicon = blueprint.vocabulary.write(folder, blueprint.heads, log) if blueprint.vocabulary else None
        stages, arrays = write_parts(blueprint.parts, folder, log)
        if blueprint.centres is not None:
            arrays["centres"] = blueprint.centres
        np.savez(folder / _CHECK_FILE, **arrays)  # type: ignore[arg-type]
        manifest = Manifest(
            created=date.today(),
            input=blueprint.input,
            preprocessing=blueprint.preprocessing,
            stages=stages,
            check=_CHECK_FILE,
            heads=blueprint.heads,
            lexicon=lexicon,
            clusters=blueprint.clusters,
            sha256=_hashes(folder),
        )
        return _finish(Bundle(str(out), folder, manifest), ladder, log)


def add_engines(bundle: Bundle, out: Path, ladder: Ladder | None, *, log: Progress = print) -> Manifest:
    """Write `bundle`, with any engines, to `out`, which may be its own folder."""
    with drafting(out) as folder:
        for name in bundle.manifest.sha256:
            shutil.copyfile(bundle.folder / name, folder / name)
        return _finish(Bundle(str(out), folder, bundle.manifest), ladder, log)


def add_label(folder: Path, label: str) -> None:
    """To a bundle that was just written or verified."""
    manifest = Bundle.open(folder, verify=False).manifest
    manifest = msgspec.structs.replace(manifest, format_version=FORMAT_VERSION, label=label)
    _write_manifest(manifest, folder)


def write_parts(parts: Parts, folder: Path, log: Progress) -> tuple[tuple[Stage, ...], dict[str, Float32]]:
    """Write and validate each graph. Returns the stages, and the check file's arrays."""
    for part in parts:
        if isinstance(part, Part):
            _write_and_validate(part, folder, log)
        elif part.find(GriffinLim):
            log(_NO_VOCODER)
    return _run_checks(parts)


def _write_and_validate(part: Part, folder: Path, log: Progress) -> None:
    log(f"Exporting the {part.stage.name}")
    part.write(folder)
    result = validate(part.stage, folder, part.reference, part.synthetic(part.lengths[-1]), part.lengths)
    log(f"  It agrees with PyTorch from {part.lengths[0]} to {part.lengths[-1]} frames: {result}")


def _run_checks(parts: Parts) -> tuple[tuple[Stage, ...], dict[str, Float32]]:
    """The stages with their sizes filled in, and the check file's arrays."""
    stages: list[Stage] = []
    arrays: dict[str, Float32] = {}
    for index, part in enumerate(parts):
        if not isinstance(part, Part):
            stages.append(part)
            continue
        name = part.stage.name
        # An encoder's own mel is the best input for its vocoder, unless that is too slow for so much.
        if index == 1 and part.check_frames == CHECK_FRAMES:
            frames = arrays[stages[0].name]
        else:
            frames = part.synthetic(part.check_frames)
            arrays[f"{name}.{INPUT}" if index else INPUT] = frames
        with FlopCounterMode(display=False) as counter:
            arrays[name] = part.reference(frames)
        parameters = sum(parameter.numel() for parameter in part.model.parameters())
        operations = counter.get_total_flops() // len(frames)
        stages.append(msgspec.structs.replace(part.stage, parameters=parameters, operations_per_frame=operations))
    return tuple(stages), arrays


def _finish(draft: Bundle, ladder: Ladder | None, log: Progress) -> Manifest:
    manifest = msgspec.structs.replace(draft.manifest, format_version=FORMAT_VERSION)
    if ladder:
        built = with_engines(draft, ladder, log)
        manifest = msgspec.structs.replace(manifest, stages=built, sha256=_hashes(draft.folder))
    _write_manifest(manifest, draft.folder)
    return manifest


def _write_manifest(manifest: Manifest, folder: Path) -> None:
    write_whole(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def _hashes(folder: Path) -> dict[str, str]:
    return {path.name: sha256(path) for path in sorted(folder.iterdir())}
