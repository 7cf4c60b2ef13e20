"""Gaddy and Klein's published files: a bare state dict and `normalizers.pkl`."""

import string
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from emg2speech import mel
from emg2speech.bundles import Head
from emg2speech.preprocessing import InputSpec, Preprocessing
from emg2speech_export.checkpoints.own import Checkpoint, CtcCheckpoint
from emg2speech_export.checkpoints.pickles import unpickle
from emg2speech_export.checkpoints.weights import renamed, with_weights
from emg2speech_export.errors import CheckpointError
from emg2speech_export.models.config import PRESETS, EncoderConfig
from emg2speech_export.models.encoder import Encoder, Speller

MARKER_KEY = "w_raw_in.weight"
_CHARACTERS = Head(name="text", symbols=(*string.ascii_lowercase, *string.digits, " "))
_RENAMES = {
    r"^conv_blocks": "front_end",
    r"\.bn(\d)\.": r".norm\1.",
    r"\.residual_path\.": ".skip.",
    r"\.res_norm\.": ".skip_norm.",
    r"^w_raw_in": "projection",
    r"^w_out": "mel_head",
    r"^w_aux": "phone_head",
    r"^transformer\.(layers\.\d+)\.norm1": r"\1.attention.norm",
    r"^transformer\.(layers\.\d+)\.norm2": r"\1.mlp.norm",
    r"^transformer\.(layers\.\d+)\.linear1": r"\1.mlp.block.up",
    r"^transformer\.(layers\.\d+)\.linear2": r"\1.mlp.block.down",
    r"^transformer\.(layers\.\d+)\.self_attn": r"\1.attention.block",
    r"w_q$": "query.weight",
    r"w_k$": "key.weight",
    r"w_v$": "value.weight",
    r"w_o$": "out.weight",
    r"relative_positional\.embeddings$": "table",
}


def from_state_dict(state: dict[str, Any], path: Path, normalizers: Path | None) -> Checkpoint | CtcCheckpoint:
    """The sizes come from the weights. The input and preprocessing are the published ones."""
    if any(key.startswith(("session_emb", "w_emb")) for key in state):
        raise CheckpointError(
            f"{path} is Gaddy's 2021 model, which predicts MFCCs for WaveNet. Use the mel model of 2022 onward."
        )
    spells = "w_aux.weight" not in state
    try:
        weights = renamed({name: _converted(name, tensor) for name, tensor in state.items()}, _RENAMES)
        weights = renamed(weights, {"^mel_head": "phone_head"} if spells else {})
        config = _config(weights)
    except (KeyError, ValueError, IndexError, AttributeError, RuntimeError) as error:
        raise CheckpointError(f"{path} looks like Gaddy's model, but a part is missing or odd: {error}.") from error
    spec = InputSpec(channels=config.channels, sample_rate_hz=1000, microvolts_per_unit=1.0)
    if spells:
        if config.phones != len(_CHARACTERS.symbols) + 1:
            raise CheckpointError(f"{path} has no phone head, but not the 38 outputs of Gaddy's recogniser either.")
        return CtcCheckpoint(
            with_weights(lambda: Speller(config), weights, path), spec, Preprocessing(), (_CHARACTERS,)
        )
    weights["mel_mean"], weights["mel_std"] = _read_normalizers(normalizers or _beside(path))
    return Checkpoint(with_weights(lambda: Encoder(config), weights, path), spec, Preprocessing())


def _converted(name: str, tensor: Tensor) -> Tensor:
    if name.endswith(("w_q", "w_k", "w_v")):
        tensor = tensor.mT.flatten(0, 1)
    elif name.endswith("w_o"):
        tensor = tensor.flatten(0, 1).T
    elif name.endswith("embeddings"):
        tensor = tensor.squeeze(3)
    return tensor


def _config(weights: dict[str, Tensor]) -> EncoderConfig:
    width, channels, _ = weights["front_end.0.conv1.weight"].shape
    heads, window, _ = weights["layers.0.attention.block.table"].shape
    sizes = {
        "channels": channels,
        "phones": len(weights["phone_head.weight"]),
        "width": width,
        "layers": sum(name.endswith(".table") for name in weights),
        "heads": heads,
        "key_value_heads": heads,
        "left": window // 2,
        "right": window // 2,
        "mlp_width": len(weights["layers.0.mlp.block.up.weight"]),
    }
    return msgspec.convert(msgspec.to_builtins(PRESETS["gaddy"]) | sizes, EncoderConfig)


def _beside(checkpoint: Path) -> Path:
    path = checkpoint.with_name("normalizers.pkl")
    if not path.exists():
        raise CheckpointError(
            f"{checkpoint} needs the normalizers.pkl that it was trained with. "
            "Put that beside it or give --normalizers."
        )
    return path


class _FeatureNormalizer:
    feature_means: Any
    feature_stddevs: Any


def _read_normalizers(path: Path) -> tuple[Tensor, Tensor]:
    try:
        classes = {f"{module}.FeatureNormalizer": _FeatureNormalizer for module in ("data_utils", "__main__")}
        normalizer = unpickle(path, classes)[0]
        mean = np.array(normalizer.feature_means, np.float32).reshape(mel.BINS)
        std = np.array(normalizer.feature_stddevs, np.float32).reshape(())
    except Exception as error:  # A damaged pickle fails in many ways.
        raise CheckpointError(f"{path} is not Gaddy's normalizers.pkl for {mel.BINS} mel bins: {error}.") from error
    return torch.from_numpy(mean), torch.from_numpy(std)
