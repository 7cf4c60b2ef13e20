"""State dicts as people save them: wrapped, prefixed, and with either kind of weight norm."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from emg2speech_export.checkpoints.weights import load_dict, refuse_unless_fitting
from emg2speech_export.errors import CheckpointError

# Lightning's, PyTorch's tutorial's, and other usual names for the weights among a checkpoint's other things.
_WRAPPERS = ("state_dict", "model_state_dict", "model_state", "model_dict", "model", "generator")
# From DataParallel, a LightningModule, and a GAN's.
_PREFIXES = ("module.", "model.", "generator.")
_WEIGHT_NORM = {".parametrizations.weight.original0": ".weight_g", ".parametrizations.weight.original1": ".weight_v"}


def load_content(path: Path) -> dict[str, Any]:
    """Beside wrapped weights there may be objects of any class, such as settings. They are skipped, never run."""
    try:
        return load_dict(path)
    except CheckpointError as error:
        try:
            content = load_dict(path, skipping_objects=True)
        except CheckpointError:
            raise error from None
        state = _unwrapped(content)
        if state is content or not any(isinstance(value, Tensor) for value in state.values()):
            raise
        return content


def plain_state(content: dict[str, Any]) -> dict[str, Any]:
    """Under the names that the bare model would save, with weight norm as weight_g and weight_v."""
    state = {_plain(name): value for name, value in _unwrapped(content).items()}
    # A GAN's checkpoint holds its discriminators too.
    while prefix := next((each for each in _PREFIXES if any(name.startswith(each) for name in state)), None):
        state = _under(prefix, state)
    return state


def without_weight_norm(state: Mapping[str, Any], keeping: Collection[str] = ()) -> dict[str, Any]:
    """A pair that does not fit is left as it is, to be reported as not part of the model."""
    weights = dict(state)
    for name in [name.removesuffix("_v") for name in state if name.endswith(".weight_v") and name not in keeping]:
        gain = weights.get(f"{name}_g")
        direction = weights[f"{name}_v"]
        if isinstance(gain, Tensor) and isinstance(direction, Tensor) and gain.ndim == direction.ndim:
            norm = direction.float().square().sum([axis for axis, size in enumerate(gain.shape) if size == 1], True)
            if gain.shape == norm.shape:
                weights[name] = weights.pop(f"{name}_v") * (weights.pop(f"{name}_g") / norm.sqrt())
    return weights


def load_into(module: nn.Module, path: Path) -> None:
    """The file must hold exactly the module's weights, under any one prefix. What lies outside that is ignored."""
    own = module.state_dict()
    names = {_plain(name): name for name in own}
    saved = {_plain(name): value for name, value in _unwrapped(load_content(path)).items()}
    state = without_weight_norm(_under(_prefix_of(names, saved, path), saved), keeping=names)
    # safetensors stores a tensor that is used twice only once.
    by_memory = {own[name].data_ptr(): state[plain] for plain, name in names.items() if plain in state}
    state |= {
        plain: by_memory[own[name].data_ptr()]
        for plain, name in names.items()
        if plain not in state and own[name].data_ptr() in by_memory
    }
    refuse_unless_fitting({plain: own[name] for plain, name in names.items()}, state, path)
    with torch.no_grad():
        module.load_state_dict({name: state[plain] for plain, name in names.items()})


def _unwrapped(content: dict[str, Any]) -> dict[str, Any]:
    inner = next((content[key] for key in _WRAPPERS if isinstance(content.get(key), dict)), None)
    return content if inner is None else _unwrapped({str(name): value for name, value in inner.items()})


def _plain(name: str) -> str:
    """torch.compile may have wrapped any part of the model."""
    name = re.sub(r"(?<![^.])_orig_mod\.", "", name)
    return next((name.removesuffix(new) + old for new, old in _WEIGHT_NORM.items() if name.endswith(new)), name)


def _under(prefix: str, state: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}


def _prefix_of(wanted: Collection[str], saved: Collection[str], path: Path) -> str:
    """The one under which most of the module's names are found."""
    prefixes = {""} | {name[: dot.end()] for name in saved for dot in re.finditer(r"\.", name)}
    found = {prefix: sum(prefix + name in saved for name in wanted) for prefix in sorted(prefixes)}
    most = max(found.values())
    best = [prefix for prefix, count in found.items() if count == most] if most else [""]
    if len(best) > 1:
        raise CheckpointError(
            f"{path} holds the module's weights more than once, under {' and '.join(map(repr, best))}. "
            "Save the state_dict() of the one to export."
        )
    return best[0]
