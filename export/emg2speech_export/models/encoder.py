"""The EMG-to-mel encoder. Gaddy's Transformer, CS-ETS and CGS-ETS are configurations of it."""

import torch
from torch import Tensor, nn

from emg2speech import mel
from emg2speech.mel import SAMPLES_PER_FRAME
from emg2speech_export.models.config import EncoderConfig
from emg2speech_export.models.layers import filter_bank
from emg2speech_export.models.layers.activations import activation
from emg2speech_export.models.layers.attention import Attention
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_export.models.layers.convolution import ConvNextBlock, centred, convolve
from emg2speech_export.models.layers.mamba import Mamba

_FRONT_END_REACH_FRAMES = 3  # 21 samples either way. A causal model is exported as stateful instead.
_FORMANT_BINS = 6


class HalvingBlock(nn.Module):
    """A residual block that halves the rate."""

    def __init__(self, inputs: int, config: EncoderConfig) -> None:
        super().__init__()
        width = config.width
        self.activation = activation(config.front_end_activation, config.lyric_exponent)
        # With stride 2, a centred kernel of 3 reads nothing past its own pair of samples.
        self.conv1 = centred(inputs, width, 3, stride=2)
        self.norm1 = nn.BatchNorm1d(width)
        self.conv2 = nn.Conv1d(width, width, 3, padding=0 if config.causal else 1)
        self.norm2 = nn.BatchNorm1d(width)
        self.skip = centred(inputs, width, 1, stride=2)
        self.skip_norm = nn.BatchNorm1d(width)

    def forward(self, x: Frames, carry: Carry) -> Frames:
        y = convolve(self.conv1, x, carry).map(self.norm1).map(self.activation)
        y = convolve(self.conv2, y, carry).map(self.norm2)
        skip = convolve(self.skip, x, carry).map(self.skip_norm)
        return carry.add(self, "waiting", skip, y).map(self.activation)


class Mlp(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        halves = 2 if config.mlp_activation == "swiglu" else 1
        self.up = nn.Linear(config.width, halves * config.mlp_width)
        self.activation = activation(config.mlp_activation, config.lyric_exponent)
        self.down = nn.Linear(config.mlp_width, config.width)

    def forward(self, x: Frames, carry: Carry) -> Frames:
        return x.map(self.up).map(self.activation).map(self.down)


class Residual(nn.Module):
    def __init__(self, block: nn.Module, config: EncoderConfig) -> None:
        super().__init__()
        self.block = block
        self.norm = nn.LayerNorm(config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.pre_norm = config.pre_norm

    def forward(self, x: Frames, carry: Carry) -> Frames:
        change = self.block(x.map(self.norm) if self.pre_norm else x, carry).map(self.dropout)
        total = carry.add(self, "waiting", x, change)
        return total if self.pre_norm else total.map(self.norm)


class Network(nn.Module):
    """A front end, layers, and heads for normalised mels and for phones."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.front_end = nn.ModuleList(
            [filter_bank.FilterBank(config, config.filter_bank)]
            if config.filter_bank
            else [HalvingBlock(inputs, config) for inputs in (config.channels, width, width)]
        )
        self.projection = nn.Linear(width, width)
        self.layers = nn.ModuleList(_layer(config, index) for index in range(config.layers))
        self.final_norm = nn.LayerNorm(width) if config.pre_norm else nn.Identity()
        self.mel_head = nn.Linear(width, mel.BINS)
        self.phone_head = nn.Linear(width, config.phones)

    @property
    def context_frames(self) -> tuple[int, int] | None:
        """How far one output reaches, left and right. A recurrence has no such bound."""
        if self.config.mamba or self.config.causal:
            return None
        if self.config.filter_bank:
            blocks = [module for module in self.layers.modules() if isinstance(module, ConvNextBlock)]
            left, right = zip(*(block.reach for block in blocks), strict=True)
            return filter_bank.REACH_FRAMES + sum(left), sum(right)
        count = sum(isinstance(module, Attention) for module in self.layers.modules())
        return (
            _FRONT_END_REACH_FRAMES + count * self.config.left,
            _FRONT_END_REACH_FRAMES + count * self.config.right,
        )

    def features(self, emg: Frames, carry: Carry) -> Frames:
        """(batch, frames, SAMPLES_PER_FRAME, channels) to (batch, frames, width)."""
        x = Frames(emg.values.flatten(1, 2).transpose(1, 2), emg.repeated_mask(SAMPLES_PER_FRAME), 2)
        for block in self.front_end:
            x = block(x, carry)
        x = x.transposed().map(self.projection)
        for layer in self.layers:
            for residual in layer.children():
                x = residual(x, carry)
        return x.map(self.final_norm)


class Encoder(Network):
    """The mean of its members. It is the first of them itself, so one alone has the weights of a plain network."""

    mel_mean: Tensor
    mel_std: Tensor

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.others = nn.ModuleList(Network(config) for _ in range(config.members - 1))
        self.register_buffer("mel_mean", torch.zeros(mel.BINS))
        self.register_buffer("mel_std", torch.ones(()))

    @property
    def members(self) -> list[Network]:
        return [module for module in (self, *self.others) if isinstance(module, Network)]

    def forward(self, emg: Frames, carry: Carry) -> Frames:
        """The log-mel as a vocoder receives it: (batch, frames, mel.BINS)."""
        x, *others = (member.features(emg, carry).map(member.mel_head) for member in self.members)
        if others:
            x = x.map(lambda first: sum((other.values for other in others), first) / self.config.members)
        if self.config.emphasis:
            bins = torch.arange(mel.BINS, device=x.values.device)
            blur = (-0.5 * ((bins[:, None] - bins) / _FORMANT_BINS).square()).softmax(0)
            x = x.map(lambda values: values + self.config.emphasis * (values - values @ blur.to(values.dtype)))
        return x.map(lambda values: values * self.mel_std + self.mel_mean)


def _layer(config: EncoderConfig, index: int) -> nn.ModuleDict:
    bank = config.filter_bank
    if bank:
        dilation = 1 + index % 3
        ahead = 0 if config.causal else bank.kernel // 2 * dilation
        block = ConvNextBlock(
            config.width,
            config.mlp_width,
            bank.kernel,
            ahead=ahead,
            dilation=dilation,
            dropout=config.dropout,
            drop_from_rows=bank.drop_from_rows,
        )
        return nn.ModuleDict({"convolution": block})
    blocks: dict[str, nn.Module] = {}
    if config.mamba:
        blocks["mamba"] = Mamba(config.width, config.mamba, config.lyric_exponent)
    if config.has_attention(index):
        blocks["attention"] = Attention(config)
    blocks["mlp"] = Mlp(config)
    return nn.ModuleDict({name: Residual(block, config) for name, block in blocks.items()})


class Speller(Encoder):
    """Gaddy's recogniser: the same network, whose one head gives characters' log-probabilities."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        del self.mel_head, self.mel_mean, self.mel_std

    def forward(self, emg: Frames, carry: Carry) -> Frames:
        return self.features(emg, carry).map(lambda x: self.phone_head(x).log_softmax(2))
