"""The Hugging Face Hub, and bundles on it as `hf://owner/name` or `hf://owner/name@revision`."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from emg2speech.bundles.manifest import MANIFEST
from emg2speech.errors import BundleError, Emg2SpeechError
from emg2speech.storage import Cache, replacing
from emg2speech_engines.extras import missing_extra

HUB_PREFIX = "hf://"


class HubName(NamedTuple):
    repository: str
    file: str | None
    revision: str | None

    @classmethod
    def of(cls, name: str, failure: type[Emg2SpeechError]) -> "HubName":
        found = re.fullmatch(rf"{HUB_PREFIX}([\w.-]+/[\w.-]+)(?:/([^@]+))?(?:@([\w./-]+))?", name.rstrip("/"))
        if not found:
            raise failure(f"{name} is not a hub model's name. Write {HUB_PREFIX}owner/name.")
        return cls(*found.groups())


@contextmanager
def hub_client(what: str, failure: type[Emg2SpeechError]) -> Iterator[Any]:
    """The `huggingface_hub` module. Whatever goes wrong in it is raised as `failure`."""
    try:
        import huggingface_hub
    except ImportError as error:
        raise failure(missing_extra(what, error, "hub")) from error
    try:
        yield huggingface_hub
    except failure:
        raise
    except Exception as error:  # The client passes on its transport's errors as well as its own.
        reason = str(error).strip().partition("\n")[0]
        raise failure(f"Cannot download {what}: {reason}") from error


def local_copy(model: str, cache: Cache, complete: Callable[[Path, Callable[[str], None]], None]) -> Path:
    """The network is used only if the cache has no copy.

    `complete` gets a folder with the manifest in it, and a function that downloads one more file there.
    """
    name = HubName.of(model, BundleError)
    if name.file:
        raise BundleError(f"{model} is not a hub model's name. Write {HUB_PREFIX}owner/name.")
    folder = cache.folder / "hub" / hashlib.sha256(model.rstrip("/").encode()).hexdigest()[:32]
    if folder.exists():
        return folder

    def download(file: str) -> None:
        with hub_client(f"{file} of {model}", BundleError) as hub:
            hub.hf_hub_download(name.repository, file, revision=name.revision, local_dir=draft)

    with replacing(folder) as draft:
        download(MANIFEST)
        complete(draft, download)
    return folder
