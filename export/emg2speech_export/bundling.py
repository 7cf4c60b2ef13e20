"""Assemble a bundle in a draft folder, and put it in place only when all of it has been validated."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np

from emg2speech.atomic import replacing
from emg2speech.bundle import Bundle, sha256
from emg2speech.errors import OutputError
from emg2speech.manifest import MANIFEST, Manifest, Portable
from emg2speech_engines.graph import INPUT, GraphError
from emg2speech_engines.operators import QUERY_BLOCK
from emg2speech_engines.tensorrt import rtx_builder
from emg2speech_export import stages, targets, validation
from emg2speech_export.checkpoints.own import Checkpoint
from emg2speech_export.errors import ExportError
from emg2speech_export.models.hifigan import HifiGan

Log = Callable[[str], None]

_CHECK_FILE = "check.npz"
_CHECK_FRAMES = 100


def write_bundle(
    checkpoint: Checkpoint, vocoder: HifiGan | None, out: Path, *, target: str | None = None, log: Log = print
) -> Manifest:
    encoder, channels = checkpoint.encoder.eval(), checkpoint.input.channels
    with _drafting(out, target) as folder:
        log("Exporting the encoder")
        first = stages.encoder_stage(encoder, folder)
        lengths = validation.lengths_to_check(first, (QUERY_BLOCK, encoder.config.left + 1, encoder.config.right + 1))
        result = validation.validate(first, folder, encoder, validation.synthetic_emg(lengths[-1], channels), lengths)
        log(f"  It agrees with PyTorch from 1 to {lengths[-1]} frames: {result}")
        check = {INPUT: validation.synthetic_emg(_CHECK_FRAMES, channels)}
        check[first.name] = validation.reference(encoder, check[INPUT])

        second = stages.griffin_lim_stage()
        if vocoder:
            log("Exporting the vocoder")
            second = stages.hifigan_stage(vocoder.eval(), folder)
            lengths = validation.lengths_to_check(second, vocoder.context_frames)
            result = validation.validate(second, folder, vocoder, validation.synthetic_mel(lengths[-1]), lengths)
            log(f"  It agrees with PyTorch from 1 to {lengths[-1]} frames: {result}")
            check[second.name] = validation.reference(vocoder, check[first.name])

        np.savez(folder / _CHECK_FILE, allow_pickle=False, **check)
        manifest = Manifest(
            input=checkpoint.input,
            preprocessing=checkpoint.preprocessing,
            stages=(first, second),
            check=_CHECK_FILE,
            sha256=_hashes(folder),
        )
        return _finish(Bundle(str(out), folder, manifest), target, log)


def add_target(bundle: Bundle, out: Path, target: str, *, log: Log = print) -> Manifest:
    """Write `bundle` with engines to `out`, which may be its own folder."""
    with _drafting(out, target) as folder:
        for name in bundle.manifest.sha256:
            shutil.copyfile(bundle.folder / name, folder / name)
        return _finish(Bundle(str(out), folder, bundle.manifest), target, log)


def _finish(draft: Bundle, target: str | None, log: Log) -> Manifest:
    manifest = draft.manifest
    if target:
        check, source, built = draft.check_arrays(), INPUT, []
        for stage in manifest.stages:
            if stage.find(Portable):
                stage = targets.with_engines(stage, draft.folder, (check[source], check[stage.name]), target, log)
            built.append(stage)
            source = stage.name
        manifest = msgspec.structs.replace(manifest, stages=tuple(built), sha256=_hashes(draft.folder))
    (draft.folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return manifest


def _hashes(folder: Path) -> dict[str, str]:
    return {path.name: sha256(path) for path in sorted(folder.iterdir())}


@contextmanager
def _drafting(out: Path, target: str | None) -> Iterator[Path]:
    """Yield an empty folder to fill. What can be refused is refused before the slow work."""
    _foreign_entries(out)
    try:
        if target:
            rtx_builder.installed_version()
        with replacing(out) as folder:
            folder.mkdir()
            yield folder
            for entry in _foreign_entries(out):
                if (folder / entry.name).exists():
                    raise OutputError(f"{entry} is not part of the old bundle, and would be overwritten. Move it.")
                if entry.is_dir() and not entry.is_symlink():
                    shutil.copytree(entry, folder / entry.name, symlinks=True)
                else:
                    shutil.copy2(entry, folder, follow_symlinks=False)
    except GraphError as error:
        raise ExportError(str(error)) from error


class _Listing(msgspec.Struct):
    format_version: int
    sha256: dict[str, str]


def _foreign_entries(out: Path) -> list[Path]:
    """What the user keeps in the bundle that is about to be replaced. It moves to the new one."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return []
    try:
        ours = {MANIFEST, *msgspec.json.decode((out / MANIFEST).read_bytes(), type=_Listing).sha256}
    except (OSError, ValueError) as error:
        raise OutputError(f"{out} exists and is not a bundle, so it is left alone. Name a new folder.") from error
    return [entry for entry in out.iterdir() if entry.name not in ours]
