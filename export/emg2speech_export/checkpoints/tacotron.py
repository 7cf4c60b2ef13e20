"""The published unit Tacotron 2: a dict of `hparams` and `model_dict`, with its dictionary of units beside it."""

import re
from dataclasses import dataclass, fields
from itertools import islice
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
# By textlesslib's checksums, the dictionary of each of these is just its units in order.
_PUBLISHED = re.compile(r"hubert_base_ls960_kmeans_(50|100|200)_tacotron\.pt")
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
        _require_our_mel(given)
        symbols = {unit: number for number, unit in enumerate(_read_units(path), 1)}
        config = _config(given, len(symbols), changes)
        weights = _weights(content["model_dict"], config)
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise CheckpointError(f"{path} looks like a unit Tacotron 2, but cannot be used: {error}.") from error
    model = with_weights(lambda: Tacotron(config), weights, path)
    return UnitTacotron(model, symbols, collapse=bool(given.get("collapse_code")))


def _require_our_mel(given: dict[str, Any]) -> None:
    for key, value in (_MEL | {"text_or_code": "code"}).items():
        if given.get(key, value) != value:
            raise ValueError(f"its {key} is {given[key]}, so it does not turn units into our mel")


def _config(given: dict[str, Any], units: int, changes: dict[str, Any]) -> TacotronConfig:
    settings = {field.name: given[field.name] for field in fields(TacotronConfig) if field.name in given}
    # The start and end symbols follow the units, if the embedding has rows for them.
    spare = iter(range(units + 1, given["n_symbols"]))
    for end, key in _ENDS.items():
        settings[end] = list(islice(spare, 1)) if given.get(key) else []
    config = msgspec.convert(settings | changes, TacotronConfig)
    if units >= config.n_symbols:
        raise ValueError(f"its code_dict has {units} units, more than its embedding")
    return config


def _weights(state: dict[str, Any], config: TacotronConfig) -> dict[str, Any]:
    needed = {name: value for name, value in state.items() if not name.startswith(("lat_encoder", "obs_"))}
    weights = renamed(needed, _RENAMES)
    # It speaks as its first speaker, with a latent of zero.
    speaker = [state["obs_embedding.weight"][:1].float()] if config.obs_dim else []
    weights["decoder.step.extra"] = torch.cat([*speaker, torch.zeros(1, config.lat_dim)], dim=1)
    # Its prenet drops values even when it speaks. A fixed draw makes that repeatable.
    shape = (config.max_steps, 2, len(weights["decoder.step.prenet.0.weight"]))
    weights["decoder.step.kept"] = torch.rand(shape, generator=torch.Generator().manual_seed(0)) >= config.dropout
    return weights


def _read_units(checkpoint: Path) -> list[int]:
    """The dictionary is plain text, though textlesslib's download names it like a checkpoint."""
    files = [checkpoint.with_name(name) for name in (f"{checkpoint.stem}_codes.pt", "code_dict")]
    found = next((file for file in files if file.exists()), None)
    published = _PUBLISHED.fullmatch(checkpoint.name)
    if published and found != files[0]:
        return list(range(int(published[1])))
    try:
        return [int(unit) for unit in (found or files[1]).read_text("utf-8-sig").split()]
    except (OSError, ValueError) as error:
        raise CheckpointError(
            f"{checkpoint} needs its code_dict or {files[0].name} beside it, with one unit a line. "
            f"For the published HuBERT model, those are 0 to 99 in order. ({error})"
        ) from error
