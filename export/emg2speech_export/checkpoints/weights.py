"""Load and save files of tensors, and fit them into a model."""

import io
import pickle
import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from torch import Tensor, nn

from emg2speech.storage import write_whole
from emg2speech_export.errors import CheckpointError

_Model = TypeVar("_Model", bound=nn.Module)


class _Settings:
    """Stands in for whatever class held a checkpoint's settings. It takes attributes and does nothing."""


class _Skipped:
    """Stands in for a NumPy value. It takes any arguments and state, and keeps none."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class _SkippedTable:
    """Stands in for any other object. PyTorch lets a file fill only a real dict with items and attributes."""

    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()


def load_dict(path: Path, *, with_settings_object: bool = False, skipping_objects: bool = False) -> dict[str, Any]:
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if path.suffix == ".safetensors":
                return safetensors.torch.load(file.read())
            names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if skipping_objects else []
            with torch.serialization.safe_globals([(_stand_in_for(name), name) for name in names]):
                content = torch.load(file, map_location="cpu", weights_only=True)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise CheckpointError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # A damaged archive fails in many ways.
        found = re.search(r"GLOBAL (\S+)", str(error))
        if isinstance(error, pickle.UnpicklingError) and found:
            if with_settings_object:
                with torch.serialization.safe_globals([(_Settings, found[1])]):
                    return load_dict(path)
            raise CheckpointError(
                f"{path} holds a Python object ({found[1]}), and loading that could run code. "
                "Save the model's state_dict() alone."
            ) from error
        raise CheckpointError(f"{path} is not a whole PyTorch checkpoint. Copy or save it again.") from error
    if not isinstance(content, dict) or not all(isinstance(key, str) for key in content):
        raise CheckpointError(f"{path} holds a {type(content).__name__}, but a checkpoint is a dict of names.")
    return content


def _stand_in_for(name: str) -> type:
    """A class of its own for each, since PyTorch keeps them by class."""
    return type(name, (_Skipped if name.startswith("numpy") else _SkippedTable,), {})


def save_dict(content: dict[str, Any], path: Path) -> None:
    # torch.save reports a full disk as a failed assertion, so Python does the writing.
    buffer = io.BytesIO()
    torch.save(content, buffer)
    write_whole(path, buffer.getbuffer())


def renamed(weights: Mapping[str, Any], renames: Mapping[str, str]) -> dict[str, Any]:
    """Each pattern is replaced in turn."""
    for pattern, replacement in renames.items():
        weights = {re.sub(pattern, replacement, name): value for name, value in weights.items()}
    return dict(weights)


def with_weights(build: Callable[[], _Model], weights: Mapping[str, Any], path: Path) -> _Model:
    """Build a model around `weights`, which must be exactly its own, and finite."""
    # Sizes come from the user's files, so nothing is allocated until the weights bear them out.
    with torch.device("meta"), warnings.catch_warnings(action="ignore"):
        model = build()
    expected = model.state_dict()
    refuse_unless_fitting(expected, weights, path)
    model.load_state_dict({k: v.to(expected[k].dtype).contiguous() for k, v in weights.items()}, assign=True)
    return model.eval()


def refuse_unless_fitting(expected: Mapping[str, Tensor], weights: Mapping[str, Any], path: Path) -> None:
    for name in sorted(expected.keys() | weights.keys()):
        problem = _mismatch(expected.get(name), weights.get(name))
        if problem:
            raise CheckpointError(f"{path} does not fit its architecture: {name} {problem}.")


def _mismatch(expected: Tensor | None, found: object) -> str | None:
    if expected is None:
        return "is not part of it"
    if not isinstance(found, Tensor):
        return "is missing"
    if found.shape != expected.shape:
        return f"has shape {tuple(found.shape)}, not {tuple(expected.shape)}"
    is_mask = not expected.is_meta and not expected.isfinite().all()
    return None if is_mask or found.isfinite().all() else "holds NaN or infinity"
