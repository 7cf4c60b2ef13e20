"""Every size of an encoder. The three published models are presets of these fields.

Models need only PyTorch and NumPy, so that the GPU check runs on a machine with nothing else.
"""

from dataclasses import dataclass, replace
from typing import Literal

_LARGEST_SIZE = 100_000
_LARGEST_EXPONENT = 4


def check_sizes(*sizes: int) -> None:
    if not all(1 <= size <= _LARGEST_SIZE for size in sizes):
        raise ValueError(f"every size must be from 1 to {_LARGEST_SIZE:,}")


@dataclass(frozen=True, kw_only=True)
class MambaConfig:
    expand: int = 1  # How many times wider than the model the block is inside.
    states: int = 8  # The size of each feature's state.
    kernel: int = 4  # The length of the convolution before the scan, in frames.
    activation: Literal["silu", "lyric"] = "silu"  # The activation after that convolution.
    # The activation on the gate. Left out, it is the same as `activation`.
    gate_activation: Literal["silu", "lyric"] | None = None

    def __post_init__(self) -> None:
        check_sizes(self.expand, self.states, self.kernel)


@dataclass(frozen=True, kw_only=True)
class FilterBankConfig:
    filters: int = 48  # How many filters are learned across the electrodes.
    kernel: int = 9  # The length of each layer's convolution, in frames.
    noise: float = 0.3  # The standard deviation of the noise that training adds to each normalised feature.
    # Whether dropout takes a feature from a whole row of the batch, and not from single frames. That is faster.
    drop_from_rows: bool = False

    def __post_init__(self) -> None:
        check_sizes(self.filters, self.kernel)


@dataclass(frozen=True, kw_only=True)
class EncoderConfig:
    family: str  # The model whose sizes the other keys change.
    channels: int = 8  # How many EMG channels it reads. Training takes this from the corpus.
    phones: int = 48  # How many phones it tells apart. Training takes this from the corpus.
    width: int  # The number of features in each frame.
    layers: int  # The number of layers after the front end.
    causal: bool = False  # Whether it reads only the past, so that it can stream. It needs `right = 0`.
    mamba: MambaConfig | None = None  # With this table, each layer starts with a Mamba block.
    heads: int = 8  # Attention's query heads. They must divide `width`.
    key_value_heads: int = 8  # Attention's key and value heads. They must divide `heads`.
    left: int = 99  # How many frames back attention reaches.
    right: int = 99  # How many frames ahead attention reaches.
    attention_every: int = 1  # The first layer has attention, and so has one layer in every so many after it.
    # The layers that have attention, counted from 1, in place of `attention_every`. It may be empty.
    attention_layers: tuple[int, ...] | None = None
    scale_relative: bool = False  # Whether attention scales its relative-position term as it does the rest.
    front_end_activation: Literal["relu", "lyric"] = "relu"  # The activation in the residual convolution blocks.
    mlp_width: int  # The number of hidden features in each layer's MLP.
    mlp_activation: Literal["relu", "gelu", "swiglu", "lyric"] = "gelu"  # The activation in each layer's MLP.
    lyric_exponent: float = 1.0  # Wherever an activation is "lyric", it is x times abs(x) to this power, from 0 to 4.
    pre_norm: bool = True  # Whether layer norm comes before each block, and not after its residual sum.
    dropout: float = 0.2  # The share of each block's output that training drops.
    # With this table, the front end is learned filters, and a layer is a ConvNeXt block with no Mamba or attention.
    filter_bank: FilterBankConfig | None = None
    # A model that is unsure predicts a blur. When it speaks, the mel's peaks and valleys grow by this share.
    emphasis: float = 0.0
    members: int = 1  # How many networks of these sizes train side by side. The model speaks the mean of their mels.

    def __post_init__(self) -> None:
        check_sizes(self.channels, self.phones, self.width, self.layers, self.heads, self.key_value_heads)
        check_sizes(self.left + 1, self.right + 1, self.attention_every, self.mlp_width, self.members)
        if self.width % self.heads or self.heads % self.key_value_heads:
            raise ValueError("heads must divide width, and key_value_heads must divide heads")
        if self.causal and self.right:
            raise ValueError("a causal model needs right = 0")
        if not 0 <= self.dropout < 1:
            raise ValueError("dropout must be at least 0 and below 1")
        if not 0 <= self.lyric_exponent <= _LARGEST_EXPONENT:
            raise ValueError(f"lyric_exponent is {self.lyric_exponent}, but must be from 0 to {_LARGEST_EXPONENT}")
        if not all(1 <= number <= self.layers for number in self.attention_layers or ()):
            raise ValueError(f"attention_layers is {self.attention_layers}, but the layers are 1 to {self.layers}")
        activations = {self.front_end_activation, self.mlp_activation}
        if self.filter_bank and (self.attention_layers or activations & {"lyric", "swiglu"}):
            raise ValueError("a filter-bank model has no attention, LyRIC or SwiGLU, so name another family for those")

    def has_attention(self, index: int) -> bool:
        """Of a layer, counted from 0."""
        if self.attention_layers is None:
            return index % self.attention_every == 0
        return index + 1 in self.attention_layers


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
