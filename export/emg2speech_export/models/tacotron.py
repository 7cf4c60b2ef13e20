"""Tacotron 2 for inference, from symbols to mel, as three networks: reader, decoder and postnet."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from emg2speech import mel
from emg2speech_export.models.config import check_sizes
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_export.models.layers.convolution import centred, convolve
from emg2speech_export.models.layers.recurrent import recurrent

# However the gate behaves, decoding stops after so many frames for each symbol, and a few more.
STEPS_A_SYMBOL = 12
SPARE_STEPS = 40


@dataclass(frozen=True, kw_only=True)
class TacotronConfig:
    """Named as in the checkpoint's `hparams`."""

    n_symbols: int
    encoder_embedding_dim: int
    encoder_n_convolutions: int
    encoder_kernel_size: int
    prenet_dim: int
    attention_rnn_dim: int
    decoder_rnn_dim: int
    attention_dim: int
    attention_location_n_filters: int
    attention_location_kernel_size: int
    postnet_embedding_dim: int
    postnet_kernel_size: int
    postnet_n_convolutions: int
    gate_threshold: float
    obs_dim: int = 0
    lat_dim: int = 0
    # Ours.
    before: tuple[int, ...] = ()  # Symbols that open and close every sequence.
    after: tuple[int, ...] = ()
    max_steps: int = 2000
    dropout: float = 0.5

    def __post_init__(self) -> None:
        sizes = (
            value for name, value in vars(self).items() if name.startswith(("n_", "enc", "pre", "att", "dec", "post"))
        )
        check_sizes(*sizes, self.obs_dim + 1, self.lat_dim + 1, self.max_steps)


def _convolutions(widths: list[int], kernel: int) -> nn.ModuleList:
    return nn.ModuleList(nn.Sequential(centred(a, b, kernel), nn.BatchNorm1d(b)) for a, b in pairwise(widths))


class Reader(nn.Module):
    def __init__(self, config: TacotronConfig) -> None:
        super().__init__()
        self.config = config
        width = config.encoder_embedding_dim
        self.embedding = nn.Embedding(config.n_symbols, width)
        self.convolutions = _convolutions([width] * (config.encoder_n_convolutions + 1), config.encoder_kernel_size)
        self.lstm = nn.LSTM(width, width // 2, bidirectional=True)
        self.keys = nn.Linear(width, config.attention_dim, bias=False)

    def forward(self, symbols: Frames, carry: Carry) -> Frames:
        """(1, symbols, 1) to the memory, with each entry's attention key beside it."""
        given = symbols.values.flatten().long()
        before, after = ([given.new_tensor(ends)] if ends else [] for ends in (self.config.before, self.config.after))
        x = self.embedding(torch.cat([*before, given, *after])).T[None]
        for layer in self.convolutions:
            x = layer(x).relu()
        memory = self._recur(x.permute(2, 0, 1)).transpose(0, 1)
        return Frames.of(torch.cat([memory, self.keys(memory)], dim=2))

    def _recur(self, x: Tensor) -> Tensor:
        """The exporter would unroll `nn.LSTM` at the traced length."""
        start = x.new_zeros(2, 1, self.lstm.hidden_size)
        forward_weights, backward_weights = self.lstm.all_weights
        forward, _ = recurrent(x, start, forward_weights, "lstm")
        backward, _ = recurrent(x.flip(0), start, backward_weights, "lstm")
        return torch.cat([forward, backward.flip(0)], dim=2)


class DecoderStep(nn.Module):
    extra: Tensor
    kept: Tensor

    def __init__(self, config: TacotronConfig) -> None:
        super().__init__()
        self.config = config
        width = config.encoder_embedding_dim
        extra = config.obs_dim + config.lat_dim
        self.sizes = [mel.BINS, width, *[config.attention_rnn_dim] * 2, *[config.decoder_rnn_dim] * 2]
        self.prenet = nn.ModuleList(nn.Linear(n, config.prenet_dim, bias=False) for n in (mel.BINS, config.prenet_dim))
        self.attention_rnn = nn.LSTMCell(config.prenet_dim + width, config.attention_rnn_dim)
        self.query = nn.Linear(config.attention_rnn_dim, config.attention_dim, bias=False)
        filters = config.attention_location_n_filters
        kernel = config.attention_location_kernel_size
        self.location_conv = nn.Conv1d(2, filters, kernel, padding=kernel // 2, bias=False)
        self.location_dense = nn.Linear(filters, config.attention_dim, bias=False)
        self.energy = nn.Linear(config.attention_dim, 1, bias=False)
        self.decoder_rnn = nn.LSTMCell(config.attention_rnn_dim + width + extra, config.decoder_rnn_dim)
        self.frame, self.gate = (nn.Linear(config.decoder_rnn_dim + width + extra, n) for n in (mel.BINS, 1))
        self.register_buffer("extra", torch.zeros(1, extra))  # The first speaker, and a latent of zeros.
        # The prenet's dropout stays on. It is drawn once, so that the same units always give the same speech.
        self.register_buffer("kept", torch.ones(config.max_steps, 2, config.prenet_dim, dtype=torch.bool))

    def forward(self, index: Tensor, state: Tensor, weights: Tensor, memory: Tensor) -> tuple[Tensor, ...]:
        """Whether to go on, the next state and weights, and the frame. `weights` is (1, latest and summed, symbols)."""
        x, context, *hidden = state.split(self.sizes, dim=1)
        extra = [self.extra] if self.extra.numel() else []
        for layer, kept in zip(self.prenet, self.kept.index_select(0, index.reshape(1))[0], strict=True):
            x = layer(x).relu() * kept / (1 - self.config.dropout)
        attending = self.attention_rnn(torch.cat([x, context], dim=1), tuple(hidden[:2]))
        entries, keys = memory.split([context.shape[1], self.config.attention_dim], dim=2)
        location = self.location_dense(self.location_conv(weights).mT)
        latest = self.energy((self.query(attending[0]) + location + keys).tanh()).mT.softmax(2)
        context = (latest @ entries)[0]
        decoding = self.decoder_rnn(torch.cat([attending[0], context, *extra], dim=1), tuple(hidden[2:]))
        out = torch.cat([decoding[0], context, *extra], dim=1)
        frame = self.frame(out)
        going = self.gate(out).sigmoid().squeeze() <= self.config.gate_threshold
        weights = torch.cat([latest, weights[:, 1:] + latest], dim=1)
        return going, torch.cat([frame, context, *attending, *decoding], dim=1), weights, frame


class Decoder(nn.Module):
    def __init__(self, config: TacotronConfig) -> None:
        super().__init__()
        self.step = DecoderStep(config)

    def forward(self, memory: Frames, carry: Carry) -> Frames:
        """Export makes this loop one ONNX `Loop`."""
        values = memory.values
        frames = []
        state = values.new_zeros(1, sum(self.step.sizes))
        weights = values.new_zeros(1, 2, values.shape[1])
        for index in torch.arange(min(self.step.config.max_steps, STEPS_A_SYMBOL * values.shape[1] + SPARE_STEPS)):
            going, state, weights, frame = self.step(index, state, weights, values)
            frames.append(frame)
            if not going:
                break
        return Frames.of(torch.stack(frames, dim=1))


class Postnet(nn.Module):
    def __init__(self, config: TacotronConfig) -> None:
        super().__init__()
        widths = [mel.BINS, *[config.postnet_embedding_dim] * (config.postnet_n_convolutions - 1), mel.BINS]
        self.convolutions = _convolutions(widths, config.postnet_kernel_size)
        self.context_frames = (config.postnet_n_convolutions * (config.postnet_kernel_size // 2),) * 2

    def forward(self, rough: Frames, carry: Carry) -> Frames:
        x = rough.transposed()
        for index, layer in enumerate(self.convolutions):
            conv, norm = layer.children()
            assert isinstance(conv, nn.Conv1d)
            x = convolve(conv, x.map(torch.tanh) if index else x, carry).map(norm)
        return carry.add(self, "waiting", rough, x.transposed())


class Tacotron(nn.Module):
    def __init__(self, config: TacotronConfig) -> None:
        super().__init__()
        self.reader = Reader(config)
        self.decoder = Decoder(config)
        self.postnet = Postnet(config)
