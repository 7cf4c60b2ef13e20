"""Our own checkpoints: weights, with everything that export needs to know."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from torch import nn

from emg2speech.preprocessing import InputSpec, Preprocessing
from emg2speech.schema import Schema
from emg2speech_export.checkpoints.weights import save_dict, with_weights
from emg2speech_export.errors import CheckpointError
from emg2speech_export.models.config import EncoderConfig
from emg2speech_export.models.encoder import Encoder
from emg2speech_export.models.light_vocoder import LightVocoder, LightVocoderConfig

VERSION_KEY = "emg2speech_format_version"
FORMAT_VERSION = 1


class _Settings(Schema, frozen=True, tag_field="kind"):
    pass


class _EncoderSettings(_Settings, frozen=True, tag="encoder"):
    config: EncoderConfig
    input: InputSpec
    preprocessing: Preprocessing
    phones: tuple[str, ...]


class _VocoderSettings(_Settings, frozen=True, tag="vocoder"):
    config: LightVocoderConfig


_Kind = TypeVar("_Kind", _EncoderSettings, _VocoderSettings)


@dataclass(frozen=True)
class Checkpoint:
    encoder: Encoder
    input: InputSpec
    preprocessing: Preprocessing
    phones: tuple[str, ...] = ()

    def save(self, path: Path, *, training: dict[str, Any] | None = None) -> None:
        """`training` is whatever the trainer needs to resume."""
        settings = _EncoderSettings(self.encoder.config, self.input, self.preprocessing, self.phones)
        _save(path, settings, self.encoder, training)

    @classmethod
    def from_dict(cls, content: dict[str, Any], path: Path) -> "Checkpoint":
        settings, weights = _parse(content, _EncoderSettings, path)
        encoder = with_weights(lambda: Encoder(settings.config), weights, path)
        return cls(encoder, settings.input, settings.preprocessing, settings.phones)


def save_vocoder(vocoder: LightVocoder, path: Path, *, training: dict[str, Any] | None = None) -> None:
    _save(path, _VocoderSettings(vocoder.config), vocoder, training)


def vocoder_from_dict(content: dict[str, Any], path: Path) -> LightVocoder:
    settings, weights = _parse(content, _VocoderSettings, path)
    return with_weights(lambda: LightVocoder(settings.config), weights, path)


def _save(path: Path, settings: _Settings, model: nn.Module, training: dict[str, Any] | None) -> None:
    content = {
        VERSION_KEY: FORMAT_VERSION,
        "settings": msgspec.to_builtins(settings),
        "weights": model.state_dict(),
        "training": training,
    }
    save_dict(content, path)


def _parse(content: dict[str, Any], kind: type[_Kind], path: Path) -> tuple[_Kind, dict[str, Any]]:
    if (version := content.get(VERSION_KEY)) != FORMAT_VERSION:
        raise CheckpointError(
            f"{path} has checkpoint format {version}, but this release reads {FORMAT_VERSION}. Upgrade emg2speech."
        )
    try:
        settings = msgspec.convert(content.get("settings"), _EncoderSettings | _VocoderSettings)
        weights = msgspec.convert(content.get("weights"), dict[str, Any])
    except msgspec.ValidationError as error:
        raise CheckpointError(f"{path} is damaged: {error}.") from error
    if not isinstance(settings, kind):
        raise CheckpointError(
            f"{path} holds the {settings.__struct_config__.tag}, not the {kind.__struct_config__.tag}. "
            "The encoder comes first, and the vocoder after --vocoder."
        )
    return settings, weights
