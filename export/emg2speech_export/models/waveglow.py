"""WaveGlow for inference, and the denoiser that follows it. A series of flows turns noise into speech."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from emg2speech import mel
from emg2speech_export.models.config import check_sizes
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_export.models.layers.convolution import centred

MOST_FRAMES = round(30 * mel.FRAME_RATE_HZ)
_OVERLAP = mel.FFT_SIZE // mel.HOP
# As textlesslib runs it.
_NOISE_LEVEL = 0.666
_DENOISER_STRENGTH = 0.1
_HISS_FRAMES = 88


@dataclass(frozen=True, kw_only=True)
class WaveGlowConfig:
    # A step is a group of samples. Each flow works on so many of them: the first on all, and later ones on fewer.
    flow_widths: tuple[int, ...]
    channels: int
    layers: int
    kernel: int

    def __post_init__(self) -> None:
        check_sizes(len(self.flow_widths), *self.flow_widths, self.channels, self.layers, self.kernel)
        widths = list(self.flow_widths)
        if mel.HOP % widths[0] or any(width % 2 for width in widths) or widths != sorted(widths, reverse=True):
            raise ValueError(f"its flows must be of even widths that never grow, and the first must divide {mel.HOP}")
        if not self.kernel % 2:
            raise ValueError("its kernel must be odd")


class Coupling(nn.Module):
    """A WaveNet, which gives the shift and the scale of half of the samples from the other half."""

    def __init__(self, half: int, config: WaveGlowConfig) -> None:
        super().__init__()
        width = config.channels
        self.start = nn.Conv1d(half, width, 1)
        # The authors' one `cond_layer`, in a part for each layer. All of its output at once would be 16 times as large.
        self.cond_layers = nn.ModuleList(
            nn.Conv1d(mel.BINS * config.flow_widths[0], 2 * width, 1) for _ in range(config.layers)
        )
        self.in_layers = nn.ModuleList(
            centred(width, 2 * width, config.kernel, dilation=2**index) for index in range(config.layers)
        )
        self.residuals = nn.ModuleList(nn.Conv1d(width, width, 1) for _ in range(config.layers - 1))
        # The authors add up wide skips and narrow the sum. Both steps are linear, so each skip is narrowed at once.
        self.skips = nn.ModuleList(nn.Conv1d(width, 2 * half, 1) for _ in range(config.layers))

    def forward(self, known: Tensor, condition: Tensor) -> Tensor:
        x = self.start(known)
        skips = []
        for index, (dilated, conditioned) in enumerate(zip(self.in_layers, self.cond_layers, strict=True)):
            content, gate = (dilated(x) + conditioned(condition)).split(x.shape[1], 1)
            gated = content.tanh() * gate.sigmoid()
            skips.append(self.skips[index](gated))
            if index < len(self.residuals):
                x = x + self.residuals[index](gated)
        total: Tensor = sum(skips[1:], skips[0])
        return total


class Flows(nn.Module):
    def __init__(self, config: WaveGlowConfig) -> None:
        super().__init__()
        self.config = config
        self.upsample = nn.ConvTranspose1d(mel.BINS, mel.BINS, mel.FFT_SIZE, mel.HOP)
        self.WN = nn.ModuleList(Coupling(width // 2, config) for width in config.flow_widths)
        # The inverses of the authors' matrices.
        self.convinv = nn.ModuleList(nn.Conv1d(width, width, 1, bias=False) for width in config.flow_widths)

    def forward(self, log_mel: Tensor, noise: Tensor) -> Tensor:
        """From (1, frames, mel.BINS), and noise of the result's shape, to (1, frames, mel.HOP)."""
        widths = self.config.flow_widths
        group = widths[0]
        stretched = self.upsample(log_mel.mT)[:, :, : mel.HOP - mel.FFT_SIZE]
        condition = stretched.unflatten(2, (-1, group)).mT.flatten(1, 2)
        x = noise.reshape(1, -1, group).mT
        for coupling, unmix, width in reversed(list(zip(self.WN, self.convinv, widths, strict=True))):
            waiting = [x[:, :-width]] if width < group else []
            half = width // 2
            active = x[:, -width:]
            known, other = active.split(half, 1)
            shift, log_scale = coupling(known, condition).split(half, 1)
            restored = (other - shift) * (-log_scale).exp()
            unmixed = unmix(torch.cat([known, restored], 1))
            x = torch.cat([*waiting, unmixed], 1)
        return x.mT.reshape(1, -1, mel.HOP)


class WaveGlow(nn.Module):
    noise: Tensor
    waves: Tensor
    inverse_waves: Tensor
    window_power: Tensor
    mirror: Tensor
    hiss: Tensor

    @torch.no_grad()
    def __init__(self, flows: Flows) -> None:
        super().__init__()
        self.flows = flows
        # It is drawn once, so that the same mel always gives the same speech.
        noise = torch.randn(1, MOST_FRAMES, mel.HOP, generator=torch.Generator().manual_seed(0))
        self.register_buffer("noise", _NOISE_LEVEL * noise)

        # The short-time transform and its inverse, as convolutions over hops.
        window = torch.hann_window(mel.FFT_SIZE, dtype=torch.float64)
        spectra = torch.fft.rfft(window.diag())
        lines = torch.eye(spectra.shape[1], dtype=torch.complex128)
        inverse = window * torch.fft.irfft(torch.cat([lines, 1j * lines]))
        self.register_buffer("waves", _by_hop(torch.cat([spectra.real, spectra.imag], 1).T).mT.contiguous())
        self.register_buffer("inverse_waves", _by_hop(inverse).permute(2, 0, 1).flip(2).contiguous())
        self.register_buffer("window_power", _by_hop(window[None] ** 2).permute(2, 0, 1).flip(2).contiguous())
        self.register_buffer("mirror", torch.eye(mel.FFT_SIZE // 2).flip(0))

        # What it says to a mel of zeros, with no noise, is its own hiss.
        still = flows(torch.zeros(1, _HISS_FRAMES, mel.BINS), torch.zeros(1, _HISS_FRAMES, mel.HOP))
        self.register_buffer("hiss", _DENOISER_STRENGTH * _magnitudes(self._spectra(still))[:, :, :1].clone())

    def forward(self, log_mel: Frames, carry: Carry) -> Frames:
        """One whole utterance: its noise depends on each frame's place, so it cannot run in blocks."""
        values = log_mel.values
        spectra = self._spectra(self.flows(values, self.noise.narrow(1, 0, values.shape[1])))
        kept = (1 - self.hiss / _magnitudes(spectra).clamp(min=1e-12)).relu()
        # The padding of 1 leaves out the two hops that were mirrored at each end.
        summed = functional.conv1d(spectra * torch.cat([kept, kept], 1), self.inverse_waves, padding=1)
        overlap = functional.conv1d(torch.ones_like(kept[:, :1]), self.window_power, padding=1)
        return Frames.of((summed / overlap).mT)

    def _spectra(self, audio: Tensor) -> Tensor:
        """(1, real and then imaginary parts, frames + 1). The ends are mirrored, with zeros if it is too short."""
        samples = audio.flatten(1)
        half = mel.FFT_SIZE // 2
        head = functional.pad(samples, (0, half))[:, 1 : half + 1] @ self.mirror
        tail = functional.pad(samples, (half, 0))[:, -half - 1 : -1] @ self.mirror
        return functional.conv1d(torch.cat([head, samples, tail], 1).reshape(1, -1, mel.HOP).mT, self.waves)


def _by_hop(rows: Tensor) -> Tensor:
    return rows.reshape(-1, _OVERLAP, mel.HOP).float()


def _magnitudes(spectra: Tensor) -> Tensor:
    real, imaginary = spectra.square().split(spectra.shape[1] // 2, 1)
    return torch.sqrt(real + imaginary)
