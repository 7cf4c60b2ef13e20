"""Every size of an encoder. The three published models are presets of these fields."""

from typing import Annotated, Literal

import msgspec

from emg2speech.schema import Count, Index, Schema


class MambaConfig(Schema, frozen=True, kw_only=True):
    expand: Count = 1
    states: Count = 8
    kernel: Count = 4
    activation: Literal["silu", "lyric"] = "silu"


class EncoderConfig(Schema, frozen=True, kw_only=True):
    family: str
    channels: Count = 8
    phones: Count = 48
    width: Count
    layers: Count
    mamba: MambaConfig | None = None
    heads: Count = 8
    key_value_heads: Count = 8
    # How many frames attention reaches either way.
    left: Index = 99
    right: Index = 99
    attention_every: Count = 1
    scale_relative: bool = False
    mlp_width: Count
    mlp_activation: Literal["relu", "gelu"] = "gelu"
    pre_norm: bool = True
    dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.2

    def __post_init__(self) -> None:
        if self.width % self.heads or self.heads % self.key_value_heads:
            raise ValueError("heads must divide width, and key_value_heads must divide heads")


# CS-ETS and CGS-ETS are reconstructions: see docs/models.md.
PRESETS = {
    config.family: config
    for config in (
        EncoderConfig(family="gaddy", width=768, layers=6, mlp_width=3072, mlp_activation="relu", pre_norm=False),
        EncoderConfig(family="cs-ets", width=768, layers=4, mamba=MambaConfig(), key_value_heads=4, mlp_width=1024),
        EncoderConfig(
            family="cgs-ets",
            width=512,
            layers=4,
            mamba=MambaConfig(activation="lyric"),
            key_value_heads=4,
            left=31,
            right=31,
            attention_every=2,
            scale_relative=True,
            mlp_width=1024,
        ),
    )
}
