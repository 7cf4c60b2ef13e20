"""Find a bundle's folder, read its manifest and verify its files."""

import hashlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from emg2speech.arrays import Float32
from emg2speech.bundles import archive, hub
from emg2speech.bundles.manifest import FORMAT_VERSION, MANIFEST, Manifest
from emg2speech.bundles.stages import Stage
from emg2speech.errors import BundleError
from emg2speech.storage import Cache
from emg2speech_engines.graph import INPUT

DEMO = "demo"
_DEMO_FOLDER = Path(__file__).resolve().parent.with_name(DEMO)
_GRAPH_ENDINGS = (".onnx", ".weights")
_REMEDY = "Copy or export the bundle again."


class _Version(msgspec.Struct):
    format_version: int


@dataclass(frozen=True)
class Bundle:
    name: str
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, model: str | os.PathLike[str], *, verify: bool = True, cache: Cache | None = None) -> "Bundle":
        """`model` is a folder, a .zip of one, "demo" or "hf://owner/name"."""
        name = os.fspath(model)

        def complete(draft: Path, download: Callable[[str], None]) -> None:
            fetched = cls(name, draft, _read_manifest(draft, name))
            for file in fetched.manifest.sha256:
                download(file)
                fetched.verify(file)

        if name.startswith(hub.HUB_PREFIX):
            folder = hub.local_copy(name, cache or Cache(), complete).resolve()
        elif archive.is_archive(name):
            folder = archive.unpacked(Path(name), cache or Cache(), complete).resolve()
        else:
            folder = _DEMO_FOLDER if model == DEMO else Path(model).resolve()
        bundle = cls(name, folder, _read_manifest(folder, name))
        if verify:
            for file in sorted(bundle.manifest.sha256):
                bundle.verify(file)
        return bundle

    def verified_graphs(self, threads: int) -> dict[str, memoryview]:
        """Verify all but the engines, which a CPU has no use for. Returns the graphs' and weights' bytes.

        A model that loads from these keeps its weights, whatever becomes of the folder.
        """
        files = sorted(self.manifest.sha256.keys() - self.manifest.engine_files)
        graphs = [file for file in files if file.endswith(_GRAPH_ENDINGS)]
        for file in files:
            if file not in graphs:
                self.verify(file)
        with ThreadPoolExecutor(threads) as pool:
            return dict(zip(graphs, pool.map(self._verified_content, graphs), strict=True))

    def verify(self, file: str) -> None:
        with self._reading(file) as path:
            digest = sha256(path)
        self._require_digest(file, digest)

    def check_pair(self, stage: Stage) -> tuple[Float32, Float32]:
        """A synthetic input for a stage that has a graph, and PyTorch's output for it."""
        voice = self.manifest.voice
        owner = voice if voice and stage.name in (other.name for other in voice.stages) else self.manifest
        names = [INPUT, *(other.name for other in owner.stages)]
        with np.load(self.folder / str(owner.check)) as arrays:
            own = f"{stage.name}.{INPUT}"
            given = own if own in arrays else names[names.index(stage.name) - 1]
            return arrays[given], arrays[stage.name]

    def _verified_content(self, file: str) -> memoryview:
        with self._reading(file) as path:
            content = np.fromfile(path, np.uint8).data  # NumPy asks for huge pages, which fill faster.
        self._require_digest(file, hashlib.sha256(content).hexdigest())
        return content

    @contextmanager
    def _reading(self, file: str) -> Iterator[Path]:
        path = self.folder / file
        if not path.is_file():
            raise BundleError(f"{self.name} is damaged: {file} is missing. {_REMEDY}")
        try:
            yield path
        except OSError as error:
            raise BundleError(f"Cannot read {file} in {self.name}: {error.strerror}.") from error

    def _require_digest(self, file: str, digest: str) -> None:
        if digest != self.manifest.sha256[file]:
            raise BundleError(f"{self.name} is damaged: {file} does not match its SHA-256. {_REMEDY}")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_manifest(folder: Path, name: str) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise BundleError(
            f"{name} is not a bundle: that is a folder with a {MANIFEST}, or a .zip of one. "
            "emg2speech-export makes one from a checkpoint."
        )
    try:
        text = (folder / MANIFEST).read_text("utf-8-sig")
        version = msgspec.json.decode(text, type=_Version).format_version
        if 1 <= version <= FORMAT_VERSION:
            return msgspec.json.decode(text, type=Manifest)
    except (OSError, ValueError, RecursionError) as error:
        raise BundleError(f"{name} is damaged: its {MANIFEST} cannot be read ({error}). {_REMEDY}") from error
    raise BundleError(
        f"{name} has bundle format {version}, but this release reads up to {FORMAT_VERSION}. Upgrade emg2speech."
    )
