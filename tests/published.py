"""Files with the names, keys and shapes that the papers' authors save, filled with random values."""

import argparse
import json
import pickle
import re
import sys
from itertools import pairwise
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch
from torch import nn

from emg2speech_export.models.hifigan import HifiGan, HifiGanConfig

WIDTH = 32


def write_all(folder):
    torch.manual_seed(0)
    writers = {"gaddy": gaddy, "tds": tds, "tacotron2": tacotron, "hifigan-v1": hifigan, "waveglow": waveglow}
    for name, write in writers.items():
        (folder / name).mkdir()
        write(folder / name)


def state_of(layers):
    """From each layer's name to a module, or to a tensor."""
    state = {}
    for name, layer in layers.items():
        is_module = isinstance(layer, nn.Module)
        state |= layer.state_dict(prefix=f"{name}.") if is_module else {name: layer}
    return state


def gaddy(folder):
    layers = {}
    for index, inputs in enumerate((8, WIDTH, WIDTH)):
        block = f"conv_blocks.{index}"
        layers[f"{block}.conv1"] = nn.Conv1d(inputs, WIDTH, 3)
        layers[f"{block}.conv2"] = nn.Conv1d(WIDTH, WIDTH, 3)
        layers[f"{block}.residual_path"] = nn.Conv1d(inputs, WIDTH, 1)
        layers |= {f"{block}.{name}": nn.BatchNorm1d(WIDTH) for name in ("bn1", "bn2", "res_norm")}
    for index in range(2):
        layer = f"transformer.layers.{index}"
        layers |= {f"{layer}.self_attn.w_{name}": torch.randn(8, WIDTH, 4) / 6 for name in "qkv"}
        layers[f"{layer}.self_attn.w_o"] = torch.randn(8, 4, WIDTH) / 6
        layers[f"{layer}.self_attn.relative_positional.embeddings"] = torch.randn(8, 199, 4, 1) / 2
        layers[f"{layer}.linear1"] = nn.Linear(WIDTH, 3072)
        layers[f"{layer}.linear2"] = nn.Linear(3072, WIDTH)
        layers |= {f"{layer}.norm{number}": nn.LayerNorm(WIDTH) for number in (1, 2)}
    layers |= {name: nn.Linear(WIDTH, size) for name, size in (("w_raw_in", WIDTH), ("w_out", 80), ("w_aux", 48))}
    torch.save(state_of(layers), folder / "model.pt")

    kind = type("FeatureNormalizer", (), {"__module__": "data_utils"})
    normalizer = kind()
    normalizer.feature_means = np.full((1, 80), -5, np.float32)
    normalizer.feature_stddevs = np.float32(2)
    with patch.dict(sys.modules, data_utils=SimpleNamespace(FeatureNormalizer=kind)):
        (folder / "normalizers.pkl").write_bytes(pickle.dumps((normalizer, normalizer)))


def tds(folder):
    layers = {"featNorm.bn2d": nn.BatchNorm2d(31), "riMlp.mlp.0": nn.Linear(31 * 31, 96)}
    for index in range(0, 8, 2):
        convolution = f"encoder.tdsBlocks.{index}"
        mlp = f"encoder.tdsBlocks.{index + 1}"
        layers[f"{convolution}.conv2d"] = nn.Conv2d(24, 24, (1, 14))
        layers |= {f"{mlp}.fcBlock.{number}": nn.Linear(96, 96) for number in (0, 2)}
        layers |= {f"{block}.layerNorm": nn.LayerNorm(96) for block in (convolution, mlp)}
    layers |= {"post.0": nn.LayerNorm(96), "post.2": nn.Linear(96, 64)}
    layers |= {"unitHead": nn.Linear(64, 101), "phoneHead": nn.Linear(64, 41)}
    torch.save(state_of(layers), folder / "model.pt")
    np.save(folder / "emg.npy", np.random.default_rng(0).standard_normal((31, 7000)))


def tacotron(folder):
    def linear(inputs, outputs, bias=False):
        return nn.ModuleDict({"linear_layer": nn.Linear(inputs, outputs, bias)})

    def convolutions(widths):
        return nn.ModuleList(
            nn.Sequential(nn.ModuleDict({"conv": nn.Conv1d(inputs, outputs, 5)}), nn.BatchNorm1d(outputs))
            for inputs, outputs in pairwise(widths)
        )

    attention = "decoder.attention_layer"
    layers = {
        "embedding": nn.Embedding(101, WIDTH),
        "encoder.convolutions": convolutions([WIDTH] * 4),
        "encoder.lstm": nn.LSTM(WIDTH, WIDTH // 2, bidirectional=True),
        "decoder.prenet.layers": nn.ModuleList([linear(80, 24), linear(24, 24)]),
        "decoder.attention_rnn": nn.LSTMCell(24 + WIDTH, 48),
        f"{attention}.query_layer": linear(48, 16),
        f"{attention}.memory_layer": linear(WIDTH, 16),
        f"{attention}.v": linear(16, 1),
        f"{attention}.location_layer.location_conv.conv": nn.Conv1d(2, 8, 31, bias=False),
        f"{attention}.location_layer.location_dense": linear(8, 16),
        "decoder.decoder_rnn": nn.LSTMCell(48 + WIDTH, 48),
        "decoder.linear_projection": linear(48 + WIDTH, 80, bias=True),
        "decoder.gate_layer": linear(48 + WIDTH, 1, bias=True),
        "postnet.convolutions": convolutions([80, *[WIDTH] * 4, 80]),
    }
    settings = argparse.Namespace(
        n_symbols=101,
        encoder_n_convolutions=3,
        encoder_kernel_size=5,
        attention_location_kernel_size=31,
        postnet_kernel_size=5,
        postnet_n_convolutions=5,
        gate_threshold=0.5,
        symbols_embedding_dim=WIDTH,
        obs_dim=0,
        lat_dim=0,
        encoder_embedding_dim=WIDTH,
        attention_rnn_dim=48,
        decoder_rnn_dim=48,
        prenet_dim=24,
        attention_dim=16,
        attention_location_n_filters=8,
        postnet_embedding_dim=WIDTH,
        collapse_code=True,
    )
    torch.save({"hparams": settings, "model_dict": state_of(layers)}, folder / "checkpoint.pt")
    (folder / "code_dict").write_text("\n".join(map(str, np.random.default_rng(0).permutation(100))))


def hifigan(folder):
    sizes = {
        "resblock": "1",
        "upsample_rates": [8, 8, 2, 2],
        "upsample_kernel_sizes": [16, 16, 4, 4],
        "upsample_initial_channel": WIDTH,
        "resblock_kernel_sizes": [3, 7, 11],
        "resblock_dilation_sizes": [[1, 3, 5]] * 3,
    }
    state = with_weight_norm(HifiGan(HifiGanConfig(**sizes)).state_dict(), r".*\.weight")
    torch.save({"generator": state}, folder / "checkpoint")
    (folder / "config.json").write_text(json.dumps(sizes | {"sampling_rate": 22050, "fmax": 8000, "batch_size": 16}))


def with_weight_norm(state, pattern):
    for name in [name for name in state if re.fullmatch(pattern, name)]:
        weight = state.pop(name)
        state[f"{name}_g"] = weight.norm(dim=(1, 2), keepdim=True)
        state[f"{name}_v"] = 3 * weight
    return state


def waveglow(folder):
    layers = {"upsample": nn.ConvTranspose1d(80, 80, 1024, 256)}
    for flow, width in enumerate((8, 8, 6)):
        layers[f"convinv.{flow}.conv.weight"] = 0.8 * torch.linalg.qr(torch.randn(width, width))[0][:, :, None]
        layers[f"WN.{flow}.start"] = nn.Conv1d(width // 2, 8, 1)
        layers[f"WN.{flow}.cond_layer"] = nn.Conv1d(640, 32, 1)
        layers[f"WN.{flow}.in_layers"] = nn.ModuleList(nn.Conv1d(8, 16, 3) for _ in range(2))
        layers[f"WN.{flow}.res_skip_layers"] = nn.ModuleList(nn.Conv1d(8, size, 1) for size in (16, 8))
        layers[f"WN.{flow}.end"] = nn.Conv1d(8, width, 1)
    sizes = {"n_mel_channels": 80, "n_flows": 3, "n_group": 8, "n_early_every": 2, "n_early_size": 2}
    sizes["WN_config"] = {"n_layers": 2, "n_channels": 8, "kernel_size": 3}
    state = with_weight_norm(state_of(layers), r"WN\.\d\.(?!end).*\.weight")
    torch.save({"hparams": sizes, "model_dict": state}, folder / "waveglow.pt")


def write_kmeans(path, centres, *, aligned=False):
    """A MiniBatchKMeans as joblib saves it. From its version 1.2, each array is `aligned`."""
    estimator = type("MiniBatchKMeans", (), {"__module__": "sklearn.cluster._kmeans"})
    wrapper = type("NumpyArrayWrapper", (), {"__module__": "joblib.numpy_pickle"})

    class Pickler(pickle._Pickler):
        def save(self, value, save_persistent_id=True):
            if not isinstance(value, np.ndarray):
                return super().save(value)
            about = wrapper()
            vars(about).update(subclass=np.ndarray, shape=value.shape, order="C", dtype=value.dtype, allow_mmap=True)
            vars(about).update({"numpy_array_alignment_bytes": 16} if aligned else {})
            super().save(about)
            self.framer.commit_frame(force=True)
            return file.write((b"\2\xff\xff" if aligned else b"") + value.tobytes())

        def save_global(self, value, name=None):
            self.write(pickle.GLOBAL + f"{value.__module__}\n{value.__name__}\n".encode())

    model = estimator()
    vars(model).update(counts_=np.ones(len(centres)), cluster_centers_=centres, inertia_=np.float64(1))
    with path.open("wb") as file:
        Pickler(file, 4).dump(model)
