"""Gowda, Comstock and Miller's TDS encoder, as a bare state dict."""

import re
from pathlib import Path
from typing import Any

from emg2speech.bundles import Head, numbered
from emg2speech.preprocessing import BandSpectra, Covariance, InputSpec, Preprocessing, ZScore
from emg2speech_export.checkpoints.own import CtcCheckpoint
from emg2speech_export.checkpoints.weights import renamed, with_weights
from emg2speech_export.errors import CheckpointError
from emg2speech_export.models.tds import Tds, TdsConfig

MARKER_KEY = "riMlp.mlp.0.weight"
# The window and the hop, in seconds, of the authors' two models. Their weights have the same shapes.
FRAMINGS = {"general": (0.025, 0.02), "als": (0.05, 0.03)}
ANY_FRAMING = "general"  # For a caller that replaces it, or has no use for it.
_RENAMES = {
    r"^featNorm\.bn2d": "norm",
    r"^riMlp\.mlp\.0": "projection",
    r"\.conv2d\.": ".conv.",
    r"\.fcBlock\.": ".mlp.",
    r"([02468])\.layerNorm": r"\1.conv_norm",
    r"\.layerNorm": ".mlp_norm",
    r"^unitHead": "heads.0",
    r"^phoneHead": "heads.1",
}


def from_state_dict(state: dict[str, Any], path: Path, framing: str | None) -> CtcCheckpoint:
    """The sizes come from the weights. The input is as in the published data: referenced and band-passed."""
    if framing not in FRAMINGS:
        raise CheckpointError(
            f"{path} does not say how its EMG was cut into frames, and its authors used two ways. Give --framing "
            "general (25 ms every 20 ms) or --framing als (50 ms every 30 ms). In Python, that is framing=."
        )
    # They count a block's convolution and its MLP as two blocks.
    weights = {
        re.sub(r"^encoder\.tdsBlocks\.(\d+)", lambda found: f"blocks.{int(found[1]) // 2}", name): tensor
        for name, tensor in renamed(state, _RENAMES).items()
    }
    try:
        rows = len(weights["norm.weight"])
        size, inputs = weights["projection.weight"].shape
        channels, _, _, kernel = weights["blocks.0.conv.weight"].shape
        config = TdsConfig(
            rows=rows,
            columns=inputs // rows,
            channels=channels,
            width=size // channels,
            blocks=sum(name.endswith(".conv.weight") for name in weights),
            kernel=kernel,
            bottleneck=len(weights["post.2.weight"]),
            outputs=(len(weights["heads.0.weight"]), len(weights["heads.1.weight"])),
        )
    except (KeyError, ValueError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise CheckpointError(f"{path} looks like the TDS encoder, but a part is missing or odd: {error}.") from error
    columns = config.columns
    window, hop = FRAMINGS[framing]
    step: Covariance | BandSpectra = BandSpectra(window_seconds=window, hop_seconds=hop, bands=columns)
    if columns in (1, rows):
        step = Covariance(window_seconds=window, hop_seconds=hop, diagonal=columns == 1)
    units, phones = (numbered(count - 1) for count in config.outputs)
    return CtcCheckpoint(
        with_weights(lambda: Tds(config), weights, path),
        InputSpec(channels=rows, sample_rate_hz=5000),
        Preprocessing(filters=(), features=(ZScore(), step)),
        (Head(name="units", symbols=units), Head(name="phones", symbols=phones)),
    )
