"""What a user tells export that a bare state dict cannot: the input and its preprocessing."""

import tomllib
from dataclasses import replace
from pathlib import Path

import msgspec

from emg2speech.conditioning import filtered
from emg2speech.preprocessing import InputSpec, Preprocessing, amplitude
from emg2speech.recording import Recording
from emg2speech.schema import Schema, merged
from emg2speech_export.checkpoints.own import Checkpoint
from emg2speech_export.errors import CheckpointError


class _Settings(Schema, frozen=True):
    input: InputSpec
    preprocessing: Preprocessing


def configured(checkpoint: Checkpoint, path: Path) -> Checkpoint:
    """Apply a TOML file's `input` and `preprocessing` tables."""
    current = msgspec.to_builtins(_Settings(checkpoint.input, checkpoint.preprocessing))
    try:
        settings = msgspec.convert(merged(current, tomllib.loads(path.read_text("utf-8-sig"))), _Settings)
        settings.preprocessing.check(settings.input)
    except (OSError, ValueError) as error:
        raise CheckpointError(f"Cannot use the settings in {path}: {error}.") from error
    if settings.input.channels != checkpoint.input.channels:
        raise CheckpointError(
            f"{path} gives {settings.input.channels} channels, but the weights read {checkpoint.input.channels}."
        )
    return replace(checkpoint, input=settings.input, preprocessing=settings.preprocessing)


def calibrated(checkpoint: Checkpoint, recording: Recording) -> Checkpoint:
    """Take a recording's amplitude as the usual one. Only that number is kept."""
    level = amplitude(filtered(recording, checkpoint.input, checkpoint.preprocessing, model="the checkpoint"))
    return replace(checkpoint, input=msgspec.structs.replace(checkpoint.input, amplitude=level))
