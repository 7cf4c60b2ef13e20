"""Small models and checks that many tests share."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from click.testing import CliRunner

from benchmarks.subjects import published_preprocessing
from emg2speech.bundles import Clusters, Head, numbered
from emg2speech.preprocessing import Covariance, InputSpec, Preprocessing
from emg2speech.preprocessing.scaling import RunningNorm
from emg2speech.preprocessing.steps import BandPass, Reference
from emg2speech.runners import run_all
from emg2speech.storage import MARK
from emg2speech_export.checkpoints.own import Checkpoint, CtcCheckpoint, DecoderCheckpoint
from emg2speech_export.models.config import PRESETS
from emg2speech_export.models.encoder import Encoder
from emg2speech_export.models.hifigan import HifiGan, HifiGanConfig
from emg2speech_export.models.tds import Tds, TdsConfig
from emg2speech_export.models.unit_decoder import UnitDecoder, UnitDecoderConfig

ROOT = Path(__file__).parent.parent
HELLO = ROOT / "examples" / "hello.npy"
EARLIER_OUTPUT = f"An earlier {MARK}"  # Commands may replace a file that holds this.


def small_encoder(family, **changes):
    """Random in every weight and statistic, so that no mistake hides behind a zero or a one."""
    torch.manual_seed(0)
    sizes = {"width": 32, "layers": 2, "mlp_width": 48, "left": 5, "right": 5 * (not PRESETS[family].causal)} | changes
    return shaken(Encoder(replace(PRESETS[family], **sizes)))


def shaken(model):
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.05 * torch.randn_like(tensor)
    return model.eval()


def small_tds():
    """Causal, for five channels and a reference at 2500 Hz, with twelve units of its own."""
    torch.manual_seed(0)
    config = TdsConfig(rows=5, columns=5, channels=4, width=4, blocks=2, kernel=5, bottleneck=16, outputs=(13, 4))
    steps = Preprocessing(
        causal=True, filters=(Reference(channel=2), BandPass()), features=(RunningNorm(), Covariance())
    )
    heads = (Head(name="units", symbols=numbered(12)), Head(name="phones", symbols=("AH", "M", "sil")))
    spec = InputSpec(channels=6, sample_rate_hz=2500)
    extras = {"centres": torch.eye(12)}
    return CtcCheckpoint(shaken(Tds(config)), spec, steps, heads, Clusters(count=12), extras)


def small_decoder():
    torch.manual_seed(0)
    return DecoderCheckpoint(shaken(UnitDecoder(UnitDecoderConfig(units=12, width=16))), torch.eye(12))


def small_checkpoint(family="cgs-ets", **changes):
    encoder = small_encoder(family, **changes)
    return Checkpoint(
        encoder,
        InputSpec(channels=encoder.config.channels, sample_rate_hz=1000, microvolts_per_unit=1),
        published_preprocessing(encoder),
    )


def small_vocoder(resblock="1", rates=(8, 8, 4), kernels=(16, 16, 8), width=32):
    torch.manual_seed(0)
    config = HifiGanConfig(
        resblock=resblock,
        upsample_rates=rates,
        upsample_kernel_sizes=kernels,
        upsample_initial_channel=width,
        resblock_kernel_sizes=(3, 11),
        resblock_dilation_sizes=((1, 3), (5,)),
    )
    return HifiGan(config).eval()


def run_frames(runner, frames):
    return run_all(runner, frames[None])[0]


def snr_db(found, expected):
    assert found.shape == expected.shape
    return 20 * np.log10(np.linalg.norm(expected) / max(np.linalg.norm(found - expected), 1e-30))


def run(command, *arguments):
    """Invoke a command in this process. An exception that it lets through fails the test."""
    return CliRunner().invoke(command, [str(argument) for argument in arguments], catch_exceptions=False)


def succeeds(command, *arguments):
    result = run(command, *arguments)
    assert result.exit_code == 0, result.output
    return result


def fails(command, *arguments, saying):
    result = run(command, *arguments)
    assert result.exit_code == 1, result.output
    (line,) = result.output.splitlines()
    assert line.startswith("Error: ")
    assert saying in line
