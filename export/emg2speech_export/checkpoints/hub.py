"""A vocoder on the Hugging Face Hub, as `hf://owner/name`, with an optional `/file` and `@revision`."""

import re
from pathlib import Path, PurePosixPath

from emg2speech.bundles import HUB_PREFIX, HubName, hub_client
from emg2speech_export.errors import CheckpointError

_WEIGHTS = re.compile(r".*\.(pt|pth|bin|ckpt|safetensors|tar)|generator[\w-]*|g_\d+")
_CONFIG = "config.json"


def is_on_hub(path: Path) -> bool:
    return path.parts[:1] == ("hf:",)


def downloaded(path: Path) -> Path:
    """The weights in the Hub's own cache, with their `config.json` beside them if they have one."""
    given = HUB_PREFIX + "/".join(path.parts[1:])
    repository, file, revision = HubName.of(given, CheckpointError)
    with hub_client(given, CheckpointError) as hub:
        files = hub.list_repo_files(repository, revision=revision)
        file = file or _only_weights(files, repository)
        config = str(PurePosixPath(file).with_name(_CONFIG))
        if config in files:
            hub.hf_hub_download(repository, config, revision=revision)
        return Path(hub.hf_hub_download(repository, file, revision=revision))


def _only_weights(files: list[str], repository: str) -> str:
    weights = [file for file in files if _WEIGHTS.fullmatch(PurePosixPath(file).name)]
    # A repository often has the same weights twice.
    safe = [file for file in weights if file.endswith(".safetensors")]
    candidates = safe or weights
    if len(candidates) != 1:
        listed = ", ".join(candidates[:10]) or "none"
        raise CheckpointError(
            f"hf://{repository} must have one file of weights, but has {listed}. Add /FILE to its name."
        )
    return candidates[0]
