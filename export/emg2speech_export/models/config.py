"""Every size of an encoder. The three published models are presets of these fields.

Models need only PyTorch and NumPy, so that the GPU check runs on a machine with nothing else.
"""

from dataclasses import dataclass, replace
from typing import Literal

_LARGEST_SIZE = 100_000


def check_sizes(*sizes: int) -> None:
    if not all(1 <= size <= _LARGEST_SIZE for size in sizes):
        raise ValueError(f"every size must be from 1 to {_LARGEST_SIZE:,}")


@dataclass(frozen=True, kw_only=True)
class MambaConfig:
    expand: int = 1
    states: int = 8
    kernel: int = 4
    activation: Literal["silu", "lyric"] = "silu"

    def __post_init__(self) -> None:
        check_sizes(self.expand, self.states, self.kernel)


@dataclass(frozen=True, kw_only=True)
class FilterBankConfig:
    filters: int = 48
    kernel: int = 9  # Of the layers' convolutions.
    noise: float = 0.3  # Added in training to each normalised feature.

    def __post_init__(self) -> None:
        check_sizes(self.filters, self.kernel)


@dataclass(frozen=True, kw_only=True)
class EncoderConfig:
    family: str
    channels: int = 8
    phones: int = 48
    width: int
    layers: int
    causal: bool = False
    mamba: MambaConfig | None = None
    heads: int = 8
    key_value_heads: int = 8
    # How many frames attention reaches either way.
    left: int = 99
    right: int = 99
    attention_every: int = 1
    scale_relative: bool = False
    mlp_width: int
    mlp_activation: Literal["relu", "gelu"] = "gelu"
    pre_norm: bool = True
    dropout: float = 0.2
    # With this, the front end is learned filters, and a layer is a ConvNeXt block with no Mamba or attention.
    filter_bank: FilterBankConfig | None = None
    # A model that is unsure predicts a blur. When it speaks, the mel's peaks and valleys grow by this share.
    emphasis: float = 0.0

    def __post_init__(self) -> None:
        check_sizes(self.channels, self.phones, self.width, self.layers, self.heads, self.key_value_heads)
        check_sizes(self.left + 1, self.right + 1, self.attention_every, self.mlp_width)
        if self.width % self.heads or self.heads % self.key_value_heads:
            raise ValueError("heads must divide width, and key_value_heads must divide heads")
        if self.causal and self.right:
            raise ValueError("a causal model needs right = 0")
        if not 0 <= self.dropout < 1:
            raise ValueError("dropout must be at least 0 and below 1")


# CS-ETS and CGS-ETS are reconstructions: see docs/models.md.
_GADDY = EncoderConfig(family="gaddy", width=768, layers=6, mlp_width=3072, mlp_activation="relu", pre_norm=False)
_CS_ETS = EncoderConfig(family="cs-ets", width=768, layers=4, mamba=MambaConfig(), key_value_heads=4, mlp_width=1024)
_CGS_ETS = replace(
    _CS_ETS,
    family="cgs-ets",
    width=512,
    mamba=MambaConfig(activation="lyric"),
    left=31,
    right=31,
    attention_every=2,
    scale_relative=True,
)
_CAUSAL = [replace(config, family=f"{config.family}-causal", causal=True, right=0) for config in (_CS_ETS, _CGS_ETS)]
_FILTER_BANK = EncoderConfig(
    family="filter-bank", width=128, layers=6, mlp_width=256, dropout=0.05, filter_bank=FilterBankConfig()
)
PRESETS = {config.family: config for config in (_GADDY, _CS_ETS, _CGS_ETS, *_CAUSAL, _FILTER_BANK)}
