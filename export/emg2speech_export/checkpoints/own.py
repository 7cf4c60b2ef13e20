"""Our own checkpoints: an encoder's weights with everything that export needs to know."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import torch

from emg2speech.atomic import replacing
from emg2speech.preprocessing import InputSpec, Preprocessing
from emg2speech.schema import Schema
from emg2speech_export.checkpoints.weights import with_weights
from emg2speech_export.errors import CheckpointError
from emg2speech_export.models.config import EncoderConfig
from emg2speech_export.models.encoder import Encoder

VERSION_KEY = "emg2speech_format_version"
FORMAT_VERSION = 1


class _Settings(Schema, frozen=True, kw_only=True):
    encoder: EncoderConfig
    input: InputSpec
    preprocessing: Preprocessing
    phones: tuple[str, ...]


@dataclass(frozen=True)
class Checkpoint:
    encoder: Encoder
    input: InputSpec
    preprocessing: Preprocessing
    phones: tuple[str, ...] = ()

    def save(self, path: Path, *, training: dict[str, Any] | None = None) -> None:
        """`training` is whatever the trainer needs to resume."""
        settings = _Settings(
            encoder=self.encoder.config, input=self.input, preprocessing=self.preprocessing, phones=self.phones
        )
        content = {
            VERSION_KEY: FORMAT_VERSION,
            "settings": msgspec.to_builtins(settings),
            "weights": self.encoder.state_dict(),
            "training": training,
        }
        with replacing(path) as draft, draft.open("wb") as file:
            torch.save(content, file)

    @classmethod
    def from_dict(cls, content: dict[str, Any], path: Path) -> "Checkpoint":
        if (version := content.get(VERSION_KEY)) != FORMAT_VERSION:
            raise CheckpointError(
                f"{path} has checkpoint format {version}, but this release reads {FORMAT_VERSION}. "
                "Upgrade emg2speech."
            )
        try:
            settings = msgspec.convert(content.get("settings"), _Settings)
            weights = msgspec.convert(content.get("weights"), dict[str, Any])
        except msgspec.ValidationError as error:
            raise CheckpointError(f"{path} is damaged: {error}.") from error
        encoder = with_weights(lambda: Encoder(settings.encoder), weights, path)
        return cls(encoder, settings.input, settings.preprocessing, settings.phones)
