"""Carry on with the run in a folder, provided that its settings are the same."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from emg2speech.bundles import sha256
from emg2speech_export.checkpoints.weights import load_dict
from emg2speech_training.errors import TrainingError
from emg2speech_training.loop.hashed_runs import identity_of
from emg2speech_training.recipe import recipe_from


def settings_of(**values: object) -> dict[str, Any]:
    """All that decides a run's result, as plain data for its checkpoint. A path stands for its file's content."""
    try:
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(values, enc_hook=sha256))
    except OSError as error:
        raise TrainingError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return plain


def saved_run(last: Path, settings: dict[str, Any]) -> dict[str, Any] | None:
    """The content of the checkpoint `last`, or None if there is none yet."""
    if not last.exists():
        return None
    saved = load_dict(last)
    progress = saved.get("training") or {}
    if "settings" in progress:
        changed = list(_differences(_with_defaults(progress["settings"]), settings))
        if not changed:
            return saved
        detail = f": it differs in {', '.join(changed)}"
    elif progress.get("identity") == identity_of(settings):
        return saved
    else:
        detail = ""
    raise TrainingError(f"{last.parent} holds a run with another recipe or corpus{detail}. Name a new folder.")


def _with_defaults(stored: dict[str, Any]) -> dict[str, Any]:
    """A setting that a later release adds had its default when the run began."""
    try:
        return stored | settings_of(recipe=recipe_from(stored["recipe"]))
    except (KeyError, ValueError):  # A vocoder has no recipe, and a later release's may be unknown here.
        return stored


def _differences(stored: dict[str, Any], given: dict[str, Any]) -> Iterator[str]:
    for key, value in given.items():
        other = stored.get(key)
        if isinstance(value, dict) and isinstance(other, dict):
            yield from (f"{key}.{inner}" for inner in _differences(other, value))
        elif value != other:
            yield key
