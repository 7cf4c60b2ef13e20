"""Raw EMG to units, and raw sonar to text, beside plain SciPy, NumPy and PyTorch. Both models are full-size."""

import tempfile
from functools import partial
from itertools import groupby
from pathlib import Path

import click
import numpy as np
import torch
from scipy import signal

from benchmarks import subjects
from benchmarks.timing import median_seconds, print_table
from emg2speech import Recognizer, Synthesizer
from emg2speech.bundles import Head, numbered
from emg2speech.preprocessing import Covariance, EchoDifferences, InputSpec, Preprocessing, ZScore
from emg2speech.preprocessing.scaling import UnitPower
from emg2speech.preprocessing.steps import BandPass, Reference
from emg2speech_engines.graph import usable_cores
from emg2speech_export.bundling.assembly import write_bundle
from emg2speech_export.checkpoints.own import CtcCheckpoint
from emg2speech_export.models.resnet import ResNet, ResNetConfig
from emg2speech_export.models.tds import Tds, TdsConfig
from emg2speech_export.torch_graph import reference
from emg2speech_training.simulator import articulators, electrode_array, glasses

_BAND = signal.butter(3, (80, 1000), "bandpass", fs=5000, output="sos")
_SONAR = EchoDifferences()
_SONAR_BANDS = [
    signal.butter(5, (low - 500, high + 500), "bandpass", fs=glasses.RATE_HZ, output="sos")
    for low, high in _SONAR.bands_hz
]
_CHIRPS = _SONAR.played(glasses.RATE_HZ)


def unit_model():
    steps = Preprocessing(filters=(Reference(channel=31), BandPass()), features=(ZScore(), Covariance()))
    heads = (Head(name="units", symbols=numbered(100)), Head(name="phones", symbols=numbered(40)))
    return CtcCheckpoint(Tds(TdsConfig()).eval(), InputSpec(channels=32, sample_rate_hz=5000), steps, heads)


def text_model():
    steps = Preprocessing(filters=(), features=(_SONAR, UnitPower()))
    heads = (Head(name="text", symbols=tuple(f" {piece}" for piece in range(1000))),)
    return CtcCheckpoint(
        ResNet(ResNetConfig()).eval(), InputSpec(channels=2, sample_rate_hz=glasses.RATE_HZ), steps, heads
    )


def movement(seconds, rate_hz):
    times = np.arange(round(seconds * rate_hz))[:, None] / rate_hz
    return 0.5 + 0.5 * np.sin(times * np.linspace(5, 25, len(articulators.NAMES)))


def emg(seconds, rng):
    channels = electrode_array.record(movement(seconds, 1000), rng)
    return np.column_stack([channels, rng.standard_normal(len(channels))]).astype(np.float32, "C")


def sonar(seconds, rng):
    return glasses.record(movement(seconds, glasses.CHIRPS_HZ), None, rng).astype(np.float32, "C")


def greedy(scores):
    return [symbol for symbol, _ in groupby(scores.argmax(1).tolist()) if symbol != scores.shape[1] - 1]


def plain_units(model, raw):
    x = signal.sosfiltfilt(_BAND, (raw[:, :31] - raw[:, 31:]).T)
    x = ((x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(x, 125, axis=1)[:, ::100].swapaxes(0, 1)
    spread = windows @ windows.mT / 124
    shrunk = 0.9 * spread + 0.1 * np.trace(spread, axis1=1, axis2=2)[:, None, None] / 31 * np.eye(31, dtype=np.float32)
    return greedy(reference(model, shrunk)[:, :101])


def plain_text(model, raw):
    period = _SONAR.period
    paths = np.concatenate([signal.sosfilt(band, raw.T) for band in _SONAR_BANDS])
    backwards = _CHIRPS.repeat(raw.shape[1], axis=0)[:, ::-1]

    def frames_from(start):
        count = (paths.shape[1] - start) // period
        return paths[:, start : start + count * period].reshape(len(paths), count, period)

    steady = np.fft.irfft(np.fft.rfft(frames_from(0).mean(axis=1)) * np.fft.rfft(backwards))
    start = (np.abs(steady).sum(axis=0).argmax() + 1 + period // 2) % period
    profiles = signal.fftconvolve(frames_from(start), backwards[:, None], axes=2)[:, :, period - 1 + _SONAR.first_bin :]
    changes = np.diff(np.abs(profiles[:, :, : _SONAR.bins]), axis=1).swapaxes(0, 1).astype(np.float32)
    return " ".join(map(str, greedy(reference(model, changes / np.sqrt(np.square(changes).mean())))))


@click.command(help=__doc__)
@click.option("--seconds", "lengths", type=float, multiple=True, default=[1, 5, 30])
@click.option("--rounds", default=9)
@click.option("--bundles", type=click.Path(path_type=Path), help="Keep the exported bundles in this folder.")
def main(lengths, rounds, bundles):
    torch.set_num_threads(usable_cores())
    print(subjects.machine())
    print_table(rows(lengths, rounds, bundles))


def rows(lengths, rounds, bundles):
    for name, make, record, plain, load in (
        ("units", unit_model, emg, plain_units, lambda path: Synthesizer(path, engine="cpu").speech_units),
        ("text", text_model, sonar, plain_text, lambda path: Recognizer(path, engine="cpu").transcribe),
    ):
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as scratch:
            checkpoint = make()
            bundle = (bundles or Path(scratch)) / name
            if not bundle.exists():
                write_bundle(checkpoint, None, bundle, log=lambda _: None)
            ours = load(bundle)
            for seconds in lengths:
                raw = record(seconds, np.random.default_rng(0))
                runs = {"plain": partial(plain, checkpoint.encoder, raw), "ours": partial(ours, raw)}
                median_seconds(runs, 1)
                slow, fast = median_seconds(runs, rounds).values()
                times = {"Plain (ms)": 1000 * slow, "emg2speech (ms)": 1000 * fast, "Times as fast": slow / fast}
                yield {"Gives": name, "Input": f"{seconds:g} s"} | times


if __name__ == "__main__":
    main()
