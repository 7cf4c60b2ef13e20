"""WaveGlow as textlesslib publishes it: a dict of `hparams` and `model_dict`. The sizes come from the weights."""

import re
from pathlib import Path
from typing import Any

import torch

from emg2speech_export.checkpoints.state_dicts import without_weight_norm
from emg2speech_export.checkpoints.weights import with_weights
from emg2speech_export.errors import CheckpointError
from emg2speech_export.models.waveglow import Flows, WaveGlow, WaveGlowConfig

MARKER_KEY = "convinv.0.conv.weight"


def from_state_dict(state: dict[str, Any], path: Path) -> WaveGlow:
    # The authors' code adds each inverse to the weights when it first speaks.
    weights = without_weight_norm({name: value for name, value in state.items() if not name.endswith("W_inverse")})
    try:
        flows = sum(name.startswith("convinv.") for name in weights)
        _, channels, kernel = weights["WN.0.in_layers.0.weight"].shape
        layers = sum(bool(re.fullmatch(r"WN\.0\.in_layers\.\d+\.weight", name)) for name in weights)
        for flow in range(flows):
            matrix = weights.pop(f"convinv.{flow}.conv.weight")[:, :, 0]
            weights[f"convinv.{flow}.weight"] = torch.linalg.inv(matrix.double())[:, :, None]
            _rearrange(weights, f"WN.{flow}", channels, layers)
        config = WaveGlowConfig(
            flow_widths=tuple(len(weights[f"convinv.{flow}.weight"]) for flow in range(flows)),
            channels=channels,
            layers=layers,
            kernel=kernel,
        )
    except (LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise CheckpointError(f"{path} looks like a WaveGlow, but a part is missing or odd: {error}.") from error
    return WaveGlow(with_weights(lambda: Flows(config), weights, path)).eval()


def _rearrange(weights: dict[str, Any], at: str, channels: int, layers: int) -> None:
    """From the authors' layers of one WaveNet to those of `Coupling`, in place."""
    end = weights.pop(f"{at}.end.weight")[:, :, 0].double()
    for kind in ("weight", "bias"):
        for layer, part in enumerate(weights.pop(f"{at}.cond_layer.{kind}").split(2 * channels)):
            weights[f"{at}.cond_layers.{layer}.{kind}"] = part
        for layer in range(layers):
            both = weights.pop(f"{at}.res_skip_layers.{layer}.{kind}")
            weights[f"{at}.skips.{layer}.{kind}"] = torch.tensordot(end, both[-channels:].double(), 1)
            if len(both) > channels:
                weights[f"{at}.residuals.{layer}.{kind}"] = both[:-channels]
    weights[f"{at}.skips.0.bias"] += weights.pop(f"{at}.end.bias")
