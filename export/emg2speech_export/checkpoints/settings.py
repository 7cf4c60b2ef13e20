"""What a user tells export that a bare state dict cannot: the input and its preprocessing."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from emg2speech.bundles import SILENCE
from emg2speech.preprocessing import InputSpec, Preprocessing
from emg2speech.preprocessing import calibrated as calibrated_spec
from emg2speech.recordings import Recording
from emg2speech.storage import Schema, merged, read_lines
from emg2speech_export.checkpoints.own import Checkpoint, CtcCheckpoint
from emg2speech_export.errors import CheckpointError, ExportError

_Checkpoint = TypeVar("_Checkpoint", bound=Checkpoint | CtcCheckpoint)


class _Settings(Schema, frozen=True):
    input: InputSpec
    preprocessing: Preprocessing


@contextmanager
def reading_settings(path: Path) -> Iterator[dict[str, Any]]:
    """A TOML file's tables. Whatever the block finds wrong with them is reported as that file's fault."""
    try:
        yield tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, TypeError, ValueError) as error:
        raise CheckpointError(f"Cannot use the settings in {path}: {error}.") from error


def configured(checkpoint: _Checkpoint, path: Path) -> _Checkpoint:
    """Apply a TOML file's `input` and `preprocessing` tables."""
    current = msgspec.to_builtins(_Settings(checkpoint.input, checkpoint.preprocessing))
    with reading_settings(path) as tables:
        settings = msgspec.convert(merged(current, tables), _Settings)
        is_same_rate = settings.input.sample_rate_hz == checkpoint.input.sample_rate_hz
        if not is_same_rate or settings.preprocessing.filters != checkpoint.preprocessing.filters:
            # It was measured after the filters, and no longer holds.
            settings = _Settings(msgspec.structs.replace(settings.input, fingerprint=None), settings.preprocessing)
        settings.preprocessing.check(settings.input)
    channels = settings.preprocessing.channels(settings.input)
    read = checkpoint.preprocessing.channels(checkpoint.input)
    if channels != read:
        raise CheckpointError(f"{path} gives {channels} channels, but the weights read {read}.")
    shape = settings.preprocessing.frame_shape(settings.input)
    wanted = checkpoint.preprocessing.frame_shape(checkpoint.input)
    if shape != wanted:
        raise CheckpointError(f"{path} gives frames of shape {shape}, but the weights read {wanted}.")
    return replace(checkpoint, input=settings.input, preprocessing=settings.preprocessing)


def sets_features(path: Path) -> bool:
    """Whether a TOML file replaces the framing."""
    with reading_settings(path) as tables:
        return "features" in tables.get("preprocessing", {})


def calibrated(checkpoint: _Checkpoint, recording: Recording) -> _Checkpoint:
    """Take a recording as typical of the training signals."""
    return replace(checkpoint, input=calibrated_spec(checkpoint.input, checkpoint.preprocessing, [recording]))


def with_phones(checkpoint: Checkpoint | CtcCheckpoint, path: Path) -> CtcCheckpoint:
    """Name the symbols of the phone head."""
    if not isinstance(checkpoint, CtcCheckpoint) or checkpoint.heads[-1].name != "phones":
        raise CheckpointError("This model has no CTC phone head. Drop --phones.")
    last = checkpoint.heads[-1]
    named = msgspec.structs.replace(last, symbols=_read_phones(path, len(last.symbols)))
    return replace(checkpoint, heads=(*checkpoint.heads[:-1], named))


def _read_phones(path: Path, count: int) -> tuple[str, ...]:
    """A phone at the start of each line, in the head's order. Kaldi's <eps>, #0 and the like are no phones."""
    names = [line.split()[0] for line in read_lines(path, ExportError)]
    phones = tuple(SILENCE if name.casefold() == SILENCE else name for name in names if name[0] not in "<#")
    if len(phones) != count or SILENCE not in phones:
        raise ExportError(f"{path} has {len(phones)} phones. The model needs {count}, one of them {SILENCE}.")
    return phones
