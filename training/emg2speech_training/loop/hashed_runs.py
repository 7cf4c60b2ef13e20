"""Runs from releases 0.1 and 0.2 stored a hash of their settings in place of the settings. This gives that hash."""

import hashlib
from typing import Any

import msgspec

_MEL_RECIPE_ORDER = (
    "model epochs batch_frames row_frames shards learning_rate warmup_share weight_decay max_gradient_norm "
    "phone_weight lyapunov_weight dfa_weight chaos_from_epoch silent mixed_precision max_shift gain_jitter stretch "
    "mask_share validation_share seed"
)
_UNUSED = {"filter_bank": None, "emphasis": 0.0}  # Release 0.1 did not have these.
# Keys that came after 0.2, with the values that mean what it did.
_LATER: dict[str, object] = {"optimizer": "adamw", "betas": [0.9, 0.999], "batch_rows": 0, "kmeans": ""}
_LATER |= {"mel_std": "corpus", "members": 1, "attention_layers": None, "drop_from_rows": False}
_LATER |= {"lyric_exponent": 1.0, "front_end_activation": "relu", "gate_activation": None}


def identity_of(settings: dict[str, Any]) -> str:
    if "recipe" in settings:
        settings = settings | {"recipe": _as_released(_without_later_keys(settings["recipe"]))}
    return hashlib.sha256(msgspec.json.encode([value for key, value in settings.items() if key != "files"])).hexdigest()


def _without_later_keys(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_later_keys, value))
    if isinstance(value, dict):
        return {key: _without_later_keys(each) for key, each in value.items() if (key, each) not in _LATER.items()}
    return value


def _as_released(recipe: dict[str, Any]) -> dict[str, Any]:
    if "lyapunov_weight" not in recipe:
        return recipe
    recipe = dict.fromkeys(_MEL_RECIPE_ORDER.split()) | recipe
    if all(recipe["model"][key] == value for key, value in _UNUSED.items()):
        recipe["model"] = {key: value for key, value in recipe["model"].items() if key not in _UNUSED}
    return recipe
