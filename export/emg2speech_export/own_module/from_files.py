"""A user's module from the command line: a factory to import, a file of weights, and a file of settings."""

import importlib
import os
import sys
from pathlib import Path
from typing import Any

import msgspec
from torch import nn

from emg2speech.preprocessing import InputSpec, Preprocessing
from emg2speech.storage import Positive, Schema
from emg2speech_export.checkpoints.settings import reading_settings
from emg2speech_export.checkpoints.state_dicts import load_into
from emg2speech_export.errors import ExportError
from emg2speech_export.own_module.failures import first_words
from emg2speech_export.own_module.stand_ins.swaps import let_mamba_ssm_import


class ModuleSettings(Schema, frozen=True, kw_only=True):
    """`settings` go to the factory. The rest are arguments of `export`."""

    settings: dict[str, Any] = msgspec.field(default_factory=dict)
    arguments: dict[str, Any] = msgspec.field(default_factory=dict)
    output: int | str | None = None
    mel_normalizer: tuple[float | list[float], float | list[float]] | None = None
    max_seconds: Positive = 60.0


class Rig(Schema, frozen=True, kw_only=True):
    input: InputSpec
    preprocessing: Preprocessing = Preprocessing()
    module: ModuleSettings = ModuleSettings()


def read_rig(path: Path) -> Rig:
    with reading_settings(path) as tables:
        return msgspec.convert(tables, Rig)


def load_module(factory: str, settings: dict[str, Any], weights: Path) -> nn.Module:
    """This runs the user's code. `factory` is package.file:name, found from the current folder, or file.py:name."""
    place, _, name = factory.rpartition(":")
    if not place or not name:
        raise ExportError(f"--module takes a file and the class or function in it, as in model:Samba, not {factory}.")
    folder = Path(place).parent if place.endswith(".py") else Path()
    sys.path.insert(0, os.fspath(folder.resolve()))
    let_mamba_ssm_import()
    try:
        build = getattr(importlib.import_module(Path(place).stem if place.endswith(".py") else place), name)
    except (Exception, SystemExit) as error:  # A training script may parse its own command line.
        raise ExportError(
            f"Cannot import {factory}: {type(error).__name__}: {first_words(error)}. "
            "Run export where `python` could import it, and keep training under `if __name__ == '__main__'`."
        ) from error
    try:
        module = build(**settings)
    except Exception as error:
        raise ExportError(
            f"{factory} fails: {first_words(error)}. Give its arguments as `settings`, under [module] in --config."
        ) from error
    if not isinstance(module, nn.Module):
        raise ExportError(f"{factory} returns a {type(module).__name__}, but export needs an nn.Module.")
    load_into(module, weights)
    return module
