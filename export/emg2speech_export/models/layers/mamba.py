"""The Mamba block. Its parameters have the names and shapes of `mamba_ssm.Mamba`'s."""

import math
from contextlib import nullcontext
from dataclasses import replace

import torch
from torch import Tensor, nn

from emg2speech_export.models.config import MambaConfig
from emg2speech_export.models.layers.activations import activation
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_export.models.layers.convolution import convolve
from emg2speech_export.models.layers.operators import selective_scan


class Mamba(nn.Module):
    def __init__(self, width: int, config: MambaConfig, lyric_exponent: float = 1.0) -> None:
        super().__init__()
        inner = config.expand * width
        rank = math.ceil(width / 16)
        gate = config.gate_activation or config.activation
        self.activation = activation(config.activation, lyric_exponent)
        self.gate = activation(gate, lyric_exponent)
        self.has_lyric_gate = gate == "lyric"
        # The scan's own gate is SiLU, or LyRIC with an exponent of 1.
        self.gates_apart = self.has_lyric_gate and lyric_exponent != 1
        self.sizes = [rank, config.states, config.states]
        self.in_proj = nn.Linear(width, 2 * inner, bias=False)
        self.conv1d = nn.Conv1d(inner, inner, config.kernel, groups=inner)
        self.x_proj = nn.Linear(inner, sum(self.sizes), bias=False)
        self.dt_proj = nn.Linear(rank, inner)
        self.A_log = nn.Parameter(torch.arange(1.0, config.states + 1).log().repeat(inner, 1))
        self.D = nn.Parameter(torch.ones(inner))
        self.out_proj = nn.Linear(inner, width, bias=False)
        # Steps start between 0.001 and 0.1, so that the states cover short and long memories.
        steps = torch.empty(inner).uniform_(math.log(1e-3), math.log(1e-1)).exp()
        self.dt_proj.bias = nn.Parameter(steps.expm1().log())

    def forward(self, frames: Frames, carry: Carry) -> Frames:
        """(batch, time, width) in and out."""
        x, z = self.in_proj(frames.values).chunk(2, dim=2)
        x = convolve(self.conv1d, replace(frames, values=x).transposed(), carry).transposed().values
        device = x.device.type
        # LyRIC's squares and the scan's sums would overflow fp16.
        with torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext():
            return replace(frames, values=self._scan(x.to(self.D.dtype), z, frames.mask, carry))

    def _scan(self, x: Tensor, z: Tensor, mask: Tensor, carry: Carry) -> Tensor:
        # With no input, the state stays zero until a stream's first real frame arrives.
        x = self.activation(x * mask)
        dt, b, c = self.x_proj(x).split(self.sizes, dim=2)
        a = -self.A_log.exp().T
        state = carry.read(self, "scan", x, (x.shape[0], *a.shape))
        z = z.to(x.dtype)
        gate = torch.ones_like(z) if self.gates_apart else z  # LyRIC of 1 is 1, which leaves the scan's gate open.
        y, state = selective_scan(x, self.dt_proj(dt), a, b, c, self.D, gate, state, lyric=self.has_lyric_gate)
        carry.write(self, "scan", state)
        result: Tensor = self.out_proj(y * self.gate(z) if self.gates_apart else y)
        return result
