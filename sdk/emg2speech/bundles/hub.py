"""Bundles on the Hugging Face Hub, as `hf://owner/name` or `hf://owner/name@revision`."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from emg2speech.bundles.manifest import MANIFEST
from emg2speech.errors import BundleError
from emg2speech.storage import Cache, replacing
from emg2speech_engines.extras import missing_extra

HUB_PREFIX = "hf://"


def local_copy(model: str, cache: Cache, complete: Callable[[Path, Callable[[str], None]], None]) -> Path:
    """The network is used only if the cache has no copy.

    `complete` gets a folder with the manifest in it, and a function that downloads one more file there.
    """
    found = re.fullmatch(rf"{HUB_PREFIX}([\w.-]+/[\w.-]+)(?:@([\w./-]+))?/?", model)
    if not found:
        raise BundleError(f"{model} is not a hub model's name. Write {HUB_PREFIX}owner/name.")
    folder = cache.folder / "hub" / hashlib.sha256(model.rstrip("/").encode()).hexdigest()[:32]
    if folder.exists():
        return folder
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise BundleError(missing_extra(model, error, "hub")) from error

    def download(name: str) -> None:
        try:
            hf_hub_download(found[1], name, revision=found[2], local_dir=draft)
        except Exception as error:  # The client passes on its transport's errors as well as its own.
            raise BundleError(f"Cannot download {name} of {model}: {str(error).strip().splitlines()[0]}") from error

    with replacing(folder) as draft:
        download(MANIFEST)
        complete(draft, download)
    return folder
