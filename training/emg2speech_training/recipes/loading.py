"""Read a packaged recipe, or a TOML file that changes one."""

import tomllib
from pathlib import Path
from typing import Any

import msgspec

from emg2speech.storage import merged, parsed
from emg2speech_export.models.config import PRESETS, EncoderConfig
from emg2speech_export.models.phone_net import PhoneNetConfig
from emg2speech_export.models.resnet import ResNetConfig
from emg2speech_export.models.tds import TdsConfig
from emg2speech_export.models.unit_decoder import VoiceConfig
from emg2speech_training.errors import TrainingError
from emg2speech_training.recipes.ctc import CtcRecipe, DecoderRecipe
from emg2speech_training.recipes.mel import Recipe
from emg2speech_training.recipes.voice import VoiceRecipe
from emg2speech_training.recipes.words import WordRecipe

_PACKAGED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
AnyRecipe = Recipe | CtcRecipe | WordRecipe | DecoderRecipe | VoiceRecipe
_FAMILIES: dict[str, Any] = PRESETS | {"tds": TdsConfig(), "resnet": ResNetConfig(), "phone-net": PhoneNetConfig()}


def load_recipe(name: str, default_base: str = "small") -> AnyRecipe:
    """A packaged recipe's name, or a TOML file whose keys replace those of its `base`."""
    try:
        return recipe_from(_settings(_PACKAGED.get(name, Path(name)), None if name in _PACKAGED else default_base))
    except OSError as error:
        raise TrainingError(
            f"Cannot read the recipe {name}: {error.strerror}. Give a TOML file or one of: {', '.join(_PACKAGED)}."
        ) from error
    except ValueError as error:
        raise TrainingError(f"The recipe {name} is wrong: {error}.") from error


def recipe_from(settings: dict[str, Any]) -> AnyRecipe:
    """The model's family decides the kind of recipe, and gives the sizes that `settings` leave out."""
    model = msgspec.convert(settings["model"], dict[str, Any])
    if "family" not in model:
        return parsed(settings, DecoderRecipe)
    if model["family"] == VoiceConfig.family:
        return parsed(settings, VoiceRecipe)
    preset = _pick(_FAMILIES, model["family"], "family")
    model = merged(msgspec.to_builtins(preset), model)
    if isinstance(preset, EncoderConfig):
        return parsed(settings | {"model": model}, Recipe)
    if isinstance(preset, PhoneNetConfig):
        return parsed(settings | {"model": model}, WordRecipe)
    recipe = msgspec.convert(settings, CtcRecipe)
    return msgspec.structs.replace(recipe, model=parsed(model, type(preset)))


def _settings(path: Path, default_base: str | None) -> dict[str, Any]:
    settings = tomllib.loads(path.read_text("utf-8-sig"))
    name = settings.pop("base", default_base)
    if name is None:
        return settings
    base = _settings(_pick(_PACKAGED, name, "base"), None)
    if isinstance(settings.get("model"), dict) and "family" in settings["model"]:
        del base["model"]  # Naming a family starts from its published sizes.
    return merged(base, settings)


def _pick(choices: dict[str, Any], name: object, key: str) -> Any:
    if not isinstance(name, str) or name not in choices:
        raise ValueError(f"{key} is {name!r}, not one of {', '.join(choices)}")
    return choices[name]
