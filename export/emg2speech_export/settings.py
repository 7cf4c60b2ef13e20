"""What a user tells export that a bare state dict cannot: the input and its preprocessing."""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import msgspec

from emg2speech.conditioning import filtered
from emg2speech.preprocessing import InputSpec, Preprocessing, amplitude
from emg2speech.recording import Recording
from emg2speech.schema import Schema, merged
from emg2speech_export.checkpoints.own import Checkpoint, CtcCheckpoint
from emg2speech_export.errors import CheckpointError
from emg2speech_export.lexicons import read_phones

_Checkpoint = TypeVar("_Checkpoint", bound=Checkpoint | CtcCheckpoint)


class _Settings(Schema, frozen=True):
    input: InputSpec
    preprocessing: Preprocessing


def configured(checkpoint: _Checkpoint, path: Path) -> _Checkpoint:
    """Apply a TOML file's `input` and `preprocessing` tables."""
    current = msgspec.to_builtins(_Settings(checkpoint.input, checkpoint.preprocessing))
    try:
        settings = msgspec.convert(merged(current, tomllib.loads(path.read_text("utf-8-sig"))), _Settings)
        settings.preprocessing.check(settings.input)
    except (OSError, ValueError) as error:
        raise CheckpointError(f"Cannot use the settings in {path}: {error}.") from error
    if (channels := settings.preprocessing.channels(settings.input)) != (
        read := checkpoint.preprocessing.channels(checkpoint.input)
    ):
        raise CheckpointError(f"{path} gives {channels} channels, but the weights read {read}.")
    if (shape := settings.preprocessing.frame_shape(settings.input)) != (
        wanted := checkpoint.preprocessing.frame_shape(checkpoint.input)
    ):
        raise CheckpointError(f"{path} gives frames of shape {shape}, but the weights read {wanted}.")
    return replace(checkpoint, input=settings.input, preprocessing=settings.preprocessing)


def calibrated(checkpoint: _Checkpoint, recording: Recording) -> _Checkpoint:
    """Take a recording's amplitude as the usual one. Only that number is kept."""
    level = amplitude(filtered(recording, checkpoint.input, checkpoint.preprocessing, model="the checkpoint"))
    return replace(checkpoint, input=msgspec.structs.replace(checkpoint.input, amplitude=level))


def with_phones(checkpoint: Checkpoint | CtcCheckpoint, path: Path) -> CtcCheckpoint:
    """Name the symbols of the phone head."""
    if not isinstance(checkpoint, CtcCheckpoint) or (last := checkpoint.heads[-1]).name != "phones":
        raise CheckpointError("This model has no CTC phone head. Drop --phones.")
    named = msgspec.structs.replace(last, symbols=read_phones(path, len(last.symbols)))
    return replace(checkpoint, heads=(*checkpoint.heads[:-1], named))
