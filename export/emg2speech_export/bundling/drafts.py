"""A bundle is assembled in a draft folder, and takes its place only when all of it is ready."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from emg2speech.bundles import MANIFEST
from emg2speech.errors import OutputError
from emg2speech.storage import replacing
from emg2speech_engines.graph import GraphError
from emg2speech_export.errors import ExportError


class _Listing(msgspec.Struct):
    format_version: int
    sha256: dict[str, str]


@contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """Yield an empty folder to fill. Whatever the user keeps in an old bundle at `out` moves to the new one."""
    _foreign_entries(out)  # Refuses before the slow work.
    try:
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


def _foreign_entries(out: Path) -> list[Path]:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return []
    try:
        ours = {MANIFEST, *msgspec.json.decode((out / MANIFEST).read_bytes(), type=_Listing).sha256}
    except (OSError, ValueError) as error:
        raise OutputError(f"{out} exists and is not a bundle, so it is left alone. Name a new folder.") from error
    return [entry for entry in out.iterdir() if entry.name not in ours]
