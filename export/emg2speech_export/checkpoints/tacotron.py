"""The published unit Tacotron 2: a dict of `hparams` and `model_dict`, with its `code_dict` beside it."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import msgspec
import torch

from emg2speech import mel
from emg2speech_export.checkpoints.weights import renamed, with_weights
from emg2speech_export.errors import CheckpointError
from emg2speech_export.models.tacotron import Tacotron, TacotronConfig

_RENAMES = {
    r"\.(linear_layer|conv)\.(weight|bias)$": r".\2",
    r"^(encoder\.|(?=embedding))": "reader.",
    r"^decoder\.attention_layer\.memory_layer": "reader.keys",
    r"^decoder\.(attention_layer\.(location_layer\.)?)?": "decoder.step.",
    r"\.query_layer": ".query",
    r"\.v\.": ".energy.",
    r"\.prenet\.layers": ".prenet",
    r"\.linear_projection": ".frame",
    r"\.gate_layer": ".gate",
}
_ENDS = {"before": "add_sos", "after": "add_eos"}
_MEL = {"n_mel_channels": mel.BINS, "sampling_rate": mel.SAMPLE_RATE_HZ, "hop_length": mel.HOP, "n_frames_per_step": 1}


@dataclass(frozen=True)
class UnitTacotron:
    model: Tacotron
    symbols: dict[int, int]  # Of each unit that it knows.
    collapse: bool


def from_dict(content: dict[str, Any], path: Path, **changes: Any) -> UnitTacotron:
    """`changes` are fields of `TacotronConfig`."""
    try:
        given = content["hparams"] if isinstance(content["hparams"], dict) else vars(content["hparams"])
        if odd := [key for key, value in (_MEL | {"text_or_code": "code"}).items() if given.get(key, value) != value]:
            raise ValueError(f"its {odd[0]} is {given[odd[0]]}, so it does not turn units into our mel")
        symbols = {unit: number for number, unit in enumerate(_read_units(path), 1)}
        # Their numbers follow the units', if the embedding has rows for them.
        spare = iter(range(len(symbols) + 1, given["n_symbols"]))
        ends = {end: [*filter(None, [given.get(key) and next(spare, None)])] for end, key in _ENDS.items()}
        known = {field.name: given[field.name] for field in fields(TacotronConfig) if field.name in given}
        config = msgspec.convert(known | ends | changes, TacotronConfig)
        if len(symbols) >= config.n_symbols:
            raise ValueError(f"its code_dict has {len(symbols)} units, more than its embedding")
        state = content["model_dict"]
        weights = renamed({k: v for k, v in state.items() if not k.startswith(("lat_encoder", "obs_"))}, _RENAMES)
        speaker = [state["obs_embedding.weight"][:1].float()] if config.obs_dim else []
        weights["decoder.step.extra"] = torch.cat([*speaker, torch.zeros(1, config.lat_dim)], dim=1)
        shape = (config.max_steps, 2, len(weights["decoder.step.prenet.0.weight"]))
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise CheckpointError(f"{path} looks like a unit Tacotron 2, but cannot be used: {error}.") from error
    weights["decoder.step.kept"] = torch.rand(shape, generator=torch.Generator().manual_seed(0)) >= config.dropout
    return UnitTacotron(
        with_weights(lambda: Tacotron(config), weights, path), symbols, bool(given.get("collapse_code"))
    )


def _read_units(checkpoint: Path) -> list[int]:
    try:
        return [int(unit) for unit in checkpoint.with_name("code_dict").read_text("utf-8-sig").split()]
    except (OSError, ValueError) as error:
        raise CheckpointError(f"{checkpoint} needs its code_dict beside it, with one unit a line: {error}.") from error
