"""The activations that a configuration can name."""

from torch import Tensor, nn

_TINY = 1e-12  # The slope of a fractional power is infinite at zero, which is what padding holds.


class Lyric(nn.Module):
    """CGS-ETS's activation: x times its magnitude to a power."""

    def __init__(self, exponent: float) -> None:
        super().__init__()
        self.exponent = exponent

    def forward(self, x: Tensor) -> Tensor:
        if self.exponent % 1:
            return x * x.abs().clamp(min=_TINY).pow(self.exponent)
        out = x
        for _ in range(int(self.exponent)):  # Every engine can multiply, but not every one has powers.
            out = out * x.abs()
        return out


class SwiGlu(nn.Module):
    """One half of the features gates the other, so half as many come out."""

    def forward(self, x: Tensor) -> Tensor:
        gate, values = x.chunk(2, dim=-1)
        return nn.functional.silu(gate) * values


def activation(name: str, lyric_exponent: float) -> nn.Module:
    if name == "lyric":
        return Lyric(lyric_exponent)
    kinds: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "gelu": nn.GELU, "silu": nn.SiLU, "swiglu": SwiGlu}
    return kinds[name]()
