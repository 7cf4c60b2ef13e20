"""HiFi-GAN's multi-period and multi-scale discriminators (Kong, Kim and Bae, 2020)."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm, weight_norm

_PERIODS = (2, 3, 5, 7, 11)
_PERIOD_WIDTHS = (1, 32, 128, 512, 1024)
# Width, kernel, stride and groups.
_SCALE_LAYERS = (
    (128, 15, 1, 1),
    (128, 41, 2, 4),
    (256, 41, 2, 16),
    (512, 41, 4, 16),
    (1024, 41, 4, 16),
    (1024, 41, 1, 16),
    (1024, 5, 1, 1),
)


class _Stack(nn.Module):
    def __init__(self, layers: Sequence[nn.Conv1d], norm: Callable[[nn.Module], nn.Module]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(map(norm, [*layers, nn.Conv1d(layers[-1].out_channels, 1, 3, padding=1)]))

    def forward(self, x: Tensor) -> list[Tensor]:
        """Every layer's output. The last is the verdict."""
        outputs = []
        for layer in self.layers:
            x = layer(x)
            x = x if layer is self.layers[-1] else functional.leaky_relu(x, 0.1)
            outputs.append(x)
        return outputs


class Discriminators(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.periods = nn.ModuleList(_Stack(_period_layers(), weight_norm) for _ in _PERIODS)
        self.scales = nn.ModuleList(_Stack(_scale_layers(), norm) for norm in (spectral_norm, weight_norm, weight_norm))

    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        """From (batch, samples)."""
        results = []
        x = audio[:, None]
        for period, stack in zip(_PERIODS, self.periods, strict=True):
            # Each phase of the period is judged by itself.
            phases = functional.pad(x, (0, -x.shape[2] % period), "reflect").view(len(x), -1, period).mT
            results.append(stack(phases.reshape(len(x) * period, 1, -1)))
        for stack in self.scales:
            results.append(stack(x))
            x = functional.avg_pool1d(x, 4, 2, 2)
        return results


def _period_layers() -> list[nn.Conv1d]:
    return [
        *(nn.Conv1d(a, b, 5, 3, 2) for a, b in pairwise(_PERIOD_WIDTHS)),
        nn.Conv1d(_PERIOD_WIDTHS[-1], _PERIOD_WIDTHS[-1], 5, 1, 2),
    ]


def _scale_layers() -> list[nn.Conv1d]:
    inputs = [1, *(width for width, *_ in _SCALE_LAYERS)]
    return [nn.Conv1d(a, b, k, s, k // 2, groups=g) for a, (b, k, s, g) in zip(inputs, _SCALE_LAYERS, strict=False)]
