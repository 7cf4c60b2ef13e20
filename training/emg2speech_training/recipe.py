"""Training settings: a packaged recipe, or a TOML file that changes one."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec

from emg2speech.schema import Count, Positive, Schema, merged, parsed
from emg2speech_export.models.config import PRESETS, EncoderConfig
from emg2speech_training.errors import TrainingError

_PACKAGED = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.toml"))}
_NonNegative = Annotated[float, msgspec.Meta(ge=0)]
_Share = Annotated[float, msgspec.Meta(gt=0, lt=1)]


class Recipe(Schema, frozen=True, kw_only=True):
    # The corpus decides its `channels` and `phones`.
    model: EncoderConfig
    epochs: Count
    # A batch is whole utterances, joined end to end and cut into rows.
    batch_frames: Count
    row_frames: Count
    # The parts of a batch that processes share out. It must be a multiple of their number.
    shards: Count = 2
    learning_rate: Positive
    warmup_share: _Share = 0.05
    weight_decay: _NonNegative = 1e-7
    max_gradient_norm: Positive = 0.5
    phone_weight: _NonNegative = 0.5
    lyapunov_weight: _NonNegative = 0.0
    dfa_weight: _NonNegative = 0.0
    chaos_from_epoch: Count = 10
    silent: bool = True  # Whether to train on silent rows too.
    mixed_precision: bool = False  # bfloat16
    # The input moves left by up to this many samples at random.
    max_shift: Annotated[int, msgspec.Meta(ge=0, le=7)] = 7
    # The standard deviation of each channel's random log gain.
    gain_jitter: _NonNegative = 0.0
    # Utterances are made slower or faster by up to this much, on a log scale.
    stretch: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0
    # The share of each channel that is blanked.
    mask_share: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.0
    # Held out of the training rows when the corpus has no validation rows.
    validation_share: _Share = 0.05
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0


def load_recipe(name: str) -> Recipe:
    """A packaged recipe's name, or a TOML file whose keys replace those of its `base` (default: small)."""
    try:
        settings = _read(_PACKAGED.get(name, Path(name)))
        if name not in _PACKAGED:
            base = _read(_pick(_PACKAGED, settings.pop("base", "small"), "base"))
            if isinstance(settings.get("model"), dict) and "family" in settings["model"]:
                del base["model"]  # Naming a family starts from its published sizes.
            settings = merged(base, settings)
        model = msgspec.convert(settings["model"], dict[str, Any])
        preset = msgspec.to_builtins(_pick(PRESETS, model["family"], "family"))
        return parsed(settings | {"model": merged(preset, model)}, Recipe)
    except OSError as error:
        raise TrainingError(
            f"Cannot read the recipe {name}: {error.strerror}. Give a TOML file or one of: {', '.join(_PACKAGED)}."
        ) from error
    except ValueError as error:
        raise TrainingError(f"The recipe {name} is wrong: {error}.") from error


def _read(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text("utf-8-sig"))


def _pick(choices: dict[str, Any], name: object, key: str) -> Any:
    if not isinstance(name, str) or name not in choices:
        raise ValueError(f"{key} is {name!r}, not one of {', '.join(choices)}")
    return choices[name]
