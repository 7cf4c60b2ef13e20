"""Export models, validate them, and write them as a bundle."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from torch.utils.flop_counter import FlopCounterMode

from emg2speech.arrays import Float32
from emg2speech.bundle import Bundle, sha256
from emg2speech.manifest import FORMAT_VERSION, MANIFEST, Manifest, Stage
from emg2speech_engines.graph import INPUT
from emg2speech_engines.tensorrt.ladder import Ladder
from emg2speech_export import targets, validation
from emg2speech_export.checkpoints.own import Checkpoint, CtcCheckpoint
from emg2speech_export.drafts import drafting
from emg2speech_export.lexicons import Vocabulary
from emg2speech_export.parts import Decoder, Parts, Vocoder, parts_of
from emg2speech_export.stages import Part

Log = Callable[[str], None]

_CHECK_FILE = "check.npz"


def write_bundle(
    checkpoint: Checkpoint | CtcCheckpoint,
    vocoder: Vocoder,
    out: Path,
    *,
    decoder: Decoder = None,
    vocabulary: Vocabulary | None = None,
    ladder: Ladder | None = None,
    log: Log = print,
) -> Manifest:
    fields: dict[str, Any] = {"input": checkpoint.input, "preprocessing": checkpoint.preprocessing}
    arrays = {}
    if isinstance(checkpoint, CtcCheckpoint):
        fields |= {"heads": checkpoint.heads, "clusters": checkpoint.clusters}
        arrays = {name: tensor.numpy() for name, tensor in checkpoint.extras.items() if name == "centres"}
    parts = parts_of(checkpoint, decoder, vocoder)
    return assemble(parts, out, fields, arrays=arrays, vocabulary=vocabulary, ladder=ladder, log=log)


def assemble(
    parts: Parts,
    out: Path,
    fields: dict[str, Any],
    *,
    log: Log,
    arrays: dict[str, Any] | None = None,
    vocabulary: Vocabulary | None = None,
    ladder: Ladder | None = None,
) -> Manifest:
    """`fields` are the manifest's, and `arrays` go into the check file."""
    with drafting(out) as folder:
        lexicon = vocabulary.write(folder, fields.get("heads", ()), log) if vocabulary else None
        check, stages = dict(arrays or {}), list[Stage]()
        for part in parts:
            if isinstance(part, Part):
                name = part.stage.name
                # An encoder's own mel is the best input for its vocoder. Other stages get a synthetic one.
                if len(stages) == 1:
                    frames = check[stages[0].name]
                else:
                    frames = check[f"{name}.{INPUT}" if stages else INPUT] = part.synthetic(part.check_frames)
                stage, check[name] = _export(part, frames, folder, log)
            stages.append(stage if isinstance(part, Part) else part)
        np.savez(folder / _CHECK_FILE, allow_pickle=False, **check)
        manifest = Manifest(stages=tuple(stages), check=_CHECK_FILE, lexicon=lexicon, sha256=_hashes(folder), **fields)
        return _finish(Bundle(str(out), folder, manifest), ladder, log)


def add_engines(bundle: Bundle, out: Path, ladder: Ladder, *, log: Log = print) -> Manifest:
    """Write `bundle` with engines to `out`, which may be its own folder."""
    with drafting(out) as folder:
        for name in bundle.manifest.sha256:
            shutil.copyfile(bundle.folder / name, folder / name)
        return _finish(Bundle(str(out), folder, bundle.manifest), ladder, log)


def _export(part: Part, check: Float32, folder: Path, log: Log) -> tuple[Stage, Float32]:
    """The stage with its sizes filled in, and PyTorch's output for `check`."""
    log(f"Exporting the {part.stage.name}")
    part.write(folder)
    result = validation.validate(part.stage, folder, part.reference, part.synthetic(part.lengths[-1]), part.lengths)
    log(f"  It agrees with PyTorch from {part.lengths[0]} to {part.lengths[-1]} frames: {result}")
    with FlopCounterMode(display=False) as counter:
        expected = part.reference(check)
    parameters, operations = sum(p.numel() for p in part.model.parameters()), counter.get_total_flops() // len(check)
    return msgspec.structs.replace(part.stage, parameters=parameters, operations_per_frame=operations), expected


def _finish(draft: Bundle, ladder: Ladder | None, log: Log) -> Manifest:
    manifest = msgspec.structs.replace(draft.manifest, format_version=FORMAT_VERSION)
    if ladder:
        built = targets.with_engines(draft, ladder, log)
        manifest = msgspec.structs.replace(manifest, stages=built, sha256=_hashes(draft.folder))
    (draft.folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return manifest


def _hashes(folder: Path) -> dict[str, str]:
    return {path.name: sha256(path) for path in sorted(folder.iterdir())}
