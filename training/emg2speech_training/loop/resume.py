"""Carry on with the run in a folder, provided that its settings and its files are the same."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import msgspec

from emg2speech.bundles import sha256
from emg2speech.errors import OutputError
from emg2speech_export.checkpoints.weights import load_dict
from emg2speech_training.errors import TrainingError
from emg2speech_training.loop.hashed_runs import identity_of
from emg2speech_training.recipes import recipe_from

_MOST_NAMED = 5


@contextmanager
def sole_writer(last: Path) -> Iterator[None]:
    """The lock ends with the process, however that ends."""
    lock = filelock.FileLock(last.with_name(f".{last.name}.lock"), blocking=False)
    try:
        held = lock.acquire()
    except filelock.Timeout as error:
        raise TrainingError(f"Another process is training {last}. Wait for it, or name a new folder.") from error
    except OSError as error:
        raise OutputError(f"Cannot write in {last.parent}: {error.strerror}.") from error
    with held:
        yield


def settings_of(**values: object) -> dict[str, Any]:
    """All that decides a run's result, as plain data for its checkpoint. A path stands for its file's content."""
    try:
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(values, enc_hook=sha256))
    except OSError as error:
        raise TrainingError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return plain


def saved_run(last: Path, settings: dict[str, Any]) -> dict[str, Any] | None:
    """The content of the checkpoint `last`, or None if there is none yet. The run may have been made longer."""
    if not last.exists():
        return None
    saved = load_dict(last)
    progress = saved.get("training") or {}
    if "settings" in progress:
        stored = _with_defaults(progress["settings"])
        changed = _changes(stored, _cut_to(settings, _length(stored)))
        if not changed:
            return saved
        detail = f": it differs in {changed}"
    else:
        done = progress.get("epochs", progress.get("steps", 0))
        if progress.get("identity") in (identity_of(settings), identity_of(_cut_to(settings, done))):
            return saved
        detail = ""
    raise TrainingError(f"{last.parent} holds a run with another recipe or corpus{detail}. Name a new folder.")


def _length(settings: dict[str, Any]) -> int:
    length: int = settings["recipe"]["epochs"] if "recipe" in settings else settings["steps"]
    return length


def _cut_to(settings: dict[str, Any], most: int) -> dict[str, Any]:
    length = min(most, _length(settings))
    if "recipe" in settings:
        return settings | {"recipe": settings["recipe"] | {"epochs": length}}
    return settings | {"steps": length}


def _with_defaults(stored: dict[str, Any]) -> dict[str, Any]:
    """A setting that a later release adds had its default when the run began."""
    try:
        return stored | settings_of(recipe=recipe_from(stored["recipe"]))
    except (KeyError, ValueError):  # A vocoder has no recipe, and a later release's may be unknown here.
        return stored


def _changes(stored: dict[str, Any], given: dict[str, Any]) -> str:
    """In words, or empty. `files` has a digest for each row."""
    settings = {key: value for key, value in given.items() if key != "files"}
    changes = list(_differences(stored, settings))
    digests = stored.get("files", {})
    rows = [row for row, digest in given.get("files", {}).items() if digests.get(row, digest) != digest]
    if rows:
        more = f" and {len(rows) - _MOST_NAMED} more" if len(rows) > _MOST_NAMED else ""
        changes.append(f"the files of {', '.join(rows[:_MOST_NAMED])}{more}")
    return ", ".join(changes)


def _differences(stored: dict[str, Any], given: dict[str, Any]) -> Iterator[str]:
    for key, value in given.items():
        other = stored.get(key)
        if isinstance(value, dict) and isinstance(other, dict):
            yield from (f"{key}.{inner}" for inner in _differences(other, value))
        elif value != other:
            yield key
