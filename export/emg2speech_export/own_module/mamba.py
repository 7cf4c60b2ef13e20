"""Put our scan in the place of each `mamba_ssm.Mamba`, which runs only on CUDA and does not export."""

from typing import Any

from torch import Tensor, nn

from emg2speech_export.models.config import MambaConfig
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_export.models.layers.mamba import Mamba

_MAMBA_PARTS = ("in_proj", "x_proj", "dt_proj", "out_proj", "A_log", "D")


class _ScanMamba(nn.Module):
    """Stands where a `mamba_ssm.Mamba` stood, with its weights."""

    def __init__(self, theirs: Any) -> None:
        super().__init__()
        self.block = Mamba(1, MambaConfig())
        for name in _MAMBA_PARTS:
            setattr(self.block, name, getattr(theirs, name))
        self.block.sizes = [theirs.dt_rank, theirs.d_state, theirs.d_state]
        # Theirs pads both sides and then cuts the right one off.
        self.block.conv1d = theirs.conv1d
        theirs.conv1d.padding = (0,)

    def forward(self, hidden_states: Tensor, inference_params: None = None) -> Tensor:
        result: Tensor = self.block(Frames.of(hidden_states), Carry()).values
        return result


def with_our_mamba(module: nn.Module) -> nn.Module:
    if type(module).__name__ == "Mamba" and type(module).__module__.startswith("mamba_ssm."):
        return _ScanMamba(module)
    for name, child in list(module._modules.items()):
        if child is not None:
            setattr(module, name, with_our_mamba(child))
    return module
