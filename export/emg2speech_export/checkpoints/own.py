"""Our own checkpoints: weights, with everything that export needs to know."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from torch import Tensor, nn

from emg2speech.bundles import Clusters, Head
from emg2speech.preprocessing import InputSpec, Preprocessing
from emg2speech.storage import Schema
from emg2speech_export.checkpoints.weights import save_dict, with_weights
from emg2speech_export.errors import CheckpointError
from emg2speech_export.models.config import EncoderConfig
from emg2speech_export.models.encoder import Encoder, Speller
from emg2speech_export.models.light_vocoder import LightVocoder, LightVocoderConfig
from emg2speech_export.models.phone_net import PhoneNet, PhoneNetConfig
from emg2speech_export.models.resnet import ResNet, ResNetConfig
from emg2speech_export.models.tds import Tds, TdsConfig
from emg2speech_export.models.unit_decoder import UnitDecoder, UnitDecoderConfig, VoiceConfig

VERSION_KEY = "emg2speech_format_version"
FORMAT_VERSION = 3  # Each format so far only adds to the last, so one schema reads them all.


class _Settings(Schema, frozen=True, tag_field="kind"):
    pass


class _EncoderSettings(_Settings, frozen=True, tag="encoder"):
    config: EncoderConfig
    input: InputSpec
    preprocessing: Preprocessing
    phones: tuple[str, ...]


class _CtcSettings(_Settings, frozen=True, tag="CTC encoder"):
    config: dict[str, Any]
    input: InputSpec
    preprocessing: Preprocessing
    heads: tuple[Head, ...]
    clusters: Clusters | None


class _DecoderSettings(_Settings, frozen=True, tag="unit decoder"):
    config: UnitDecoderConfig


class _VoiceSettings(_Settings, frozen=True, tag="voice"):
    config: VoiceConfig
    symbols: tuple[str, ...]


class _VocoderSettings(_Settings, frozen=True, tag="vocoder"):
    config: LightVocoderConfig


_AnySettings = _EncoderSettings | _CtcSettings | _DecoderSettings | _VoiceSettings | _VocoderSettings
_CTC_CONFIGS: dict[str, Any] = {"tds": TdsConfig, "resnet": ResNetConfig, "phone-net": PhoneNetConfig}
_Kind = TypeVar("_Kind", bound=_Settings)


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
        settings, weights, _ = _parse(content, _EncoderSettings, path)
        encoder = with_weights(lambda: Encoder(settings.config), weights, path)
        return cls(encoder, settings.input, settings.preprocessing, settings.phones)


@dataclass(frozen=True)
class CtcCheckpoint:
    """A model that gives scores."""

    encoder: Tds | ResNet | PhoneNet | Speller
    input: InputSpec
    preprocessing: Preprocessing
    heads: tuple[Head, ...]
    clusters: Clusters | None = None  # A unit head without them speaks the published units.
    # What made its targets: the clusters' `centres`, or the SentencePiece `tokenizer` as bytes.
    extras: dict[str, Tensor] = field(default_factory=dict)

    def save(self, path: Path, *, training: dict[str, Any] | None = None) -> None:
        config = msgspec.to_builtins(self.encoder.config)
        settings = _CtcSettings(config, self.input, self.preprocessing, self.heads, self.clusters)
        _save(path, settings, self.encoder, training, self.extras)

    @classmethod
    def from_dict(cls, content: dict[str, Any], path: Path) -> "CtcCheckpoint":
        settings, weights, extras = _parse(content, _CtcSettings, path)
        try:
            config = msgspec.convert(settings.config, _CTC_CONFIGS[settings.config["family"]])
        except (KeyError, TypeError, msgspec.ValidationError) as error:
            raise CheckpointError(f"{path} is damaged: {error}.") from error
        encoder = with_weights(lambda: ctc_encoder(config), weights, path)
        return cls(encoder, settings.input, settings.preprocessing, settings.heads, settings.clusters, extras)


@dataclass(frozen=True)
class DecoderCheckpoint:
    decoder: UnitDecoder
    centres: Tensor  # Of the clusters that it was trained on.

    def save(self, path: Path, *, training: dict[str, Any] | None = None) -> None:
        _save(path, _DecoderSettings(self.decoder.config), self.decoder, training, {"centres": self.centres})

    @classmethod
    def from_dict(cls, content: dict[str, Any], path: Path) -> "DecoderCheckpoint":
        settings, weights, extras = _parse(content, _DecoderSettings, path)
        if "centres" not in extras:
            raise CheckpointError(f"{path} is damaged: it does not name its clusters.")
        return cls(with_weights(lambda: UnitDecoder(settings.config), weights, path), extras["centres"])


@dataclass(frozen=True)
class VoiceCheckpoint:
    """A decoder whose units are phones."""

    decoder: UnitDecoder
    symbols: tuple[str, ...]

    def save(self, path: Path, *, training: dict[str, Any] | None = None) -> None:
        assert isinstance(self.decoder.config, VoiceConfig)
        _save(path, _VoiceSettings(self.decoder.config, self.symbols), self.decoder, training)

    @classmethod
    def from_dict(cls, content: dict[str, Any], path: Path) -> "VoiceCheckpoint":
        settings, weights, _ = _parse(content, _VoiceSettings, path)
        if len(settings.symbols) != settings.config.units:
            raise CheckpointError(f"{path} is damaged: it does not name each of its phones.")
        return cls(with_weights(lambda: UnitDecoder(settings.config), weights, path), settings.symbols)


def ctc_encoder(config: TdsConfig | ResNetConfig | PhoneNetConfig) -> Tds | ResNet | PhoneNet:
    if isinstance(config, PhoneNetConfig):
        return PhoneNet(config)
    return Tds(config) if isinstance(config, TdsConfig) else ResNet(config)


def encoder_from_dict(content: dict[str, Any], path: Path) -> Checkpoint | CtcCheckpoint:
    is_ctc = isinstance(_parse(content, _Settings, path)[0], _CtcSettings)
    return (CtcCheckpoint if is_ctc else Checkpoint).from_dict(content, path)


def save_vocoder(vocoder: LightVocoder, path: Path, *, training: dict[str, Any] | None = None) -> None:
    _save(path, _VocoderSettings(vocoder.config), vocoder, training)


def vocoder_from_dict(content: dict[str, Any], path: Path) -> LightVocoder:
    settings, weights, _ = _parse(content, _VocoderSettings, path)
    return with_weights(lambda: LightVocoder(settings.config), weights, path)


def _save(
    path: Path,
    settings: _Settings,
    model: nn.Module,
    training: dict[str, Any] | None,
    extras: dict[str, Tensor] | None = None,
) -> None:
    content = {
        VERSION_KEY: FORMAT_VERSION,
        "settings": msgspec.to_builtins(settings),
        "weights": model.state_dict(),
        "extras": extras or {},
        "training": training,
    }
    save_dict(content, path)


def _parse(content: dict[str, Any], kind: type[_Kind], path: Path) -> tuple[_Kind, dict[str, Any], dict[str, Tensor]]:
    version = content.get(VERSION_KEY)
    if version not in range(1, FORMAT_VERSION + 1):
        raise CheckpointError(
            f"{path} has checkpoint format {version}, but this release reads up to {FORMAT_VERSION}. "
            "Upgrade emg2speech."
        )
    try:
        settings = msgspec.convert(content.get("settings"), _AnySettings)
        weights = msgspec.convert(content.get("weights"), dict[str, Any])
        extras = msgspec.convert(content.get("extras", {}), dict[str, Tensor])
    except msgspec.ValidationError as error:
        raise CheckpointError(f"{path} is damaged: {error}.") from error
    if not isinstance(settings, kind):
        raise CheckpointError(
            f"{path} holds the {settings.__struct_config__.tag}, not the {kind.__struct_config__.tag}. "
            "The encoder comes first, the unit decoder after --unit-decoder, and the vocoder after --vocoder."
        )
    return settings, weights, extras
