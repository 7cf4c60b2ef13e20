"""Raw EMG to audio: emg2speech's CPU engines beside its peers, on the same weights and cores."""

import tempfile
import warnings
from contextlib import closing
from functools import partial
from pathlib import Path

import click
import numpy as np
import soxr
import torch
from pesq import pesq

from benchmarks import subjects
from benchmarks.peers import ONNX_RUNTIME, PYTORCH, peers
from benchmarks.timing import median_seconds, print_table
from emg2speech import Synthesizer, mel
from emg2speech.recordings import Recording
from emg2speech.runners import run_all
from emg2speech.runtime import load_pipeline
from emg2speech.tolerances import compare
from emg2speech_engines.graph import usable_cores
from emg2speech_engines.openvino_runtime import has_bf16

FAMILIES = ("gaddy", "cs-ets", "cgs-ets")
_ENGINES = ("cpu", "openvino")
_LONG_SECONDS = 30
_FOLDER_SECONDS = (0.5, 3.5)


def product_limit(dtype):
    """GFLOP a second, in one large matrix product."""
    matrix = torch.randn(2048, 2048).to(dtype)
    return max(2 * 2048**3 / 1e9 / median_seconds({0: lambda: matrix @ matrix}, 3)[0] for _ in range(5))


def speeds(family, others, folder, lengths, files, rounds):
    ours = {engine: Synthesizer(subjects.full_size_bundle(family, folder), engine=engine) for engine in _ENGINES}
    if family == "cgs-ets":
        ours["light"] = Synthesizer(subjects.light_bundle(folder, family), engine="cpu")
    for synth in ours.values():
        synth.warm_up()
    each = {name: peer.speak for name, peer in others.items()}
    each |= {name: lambda recordings, synth=synth: [*synth.synthesize_many(recordings)] for name, synth in ours.items()}
    cases = {f"{seconds:g} s": [seconds] for seconds in lengths}
    if files:
        cases[f"{files} files"] = np.random.default_rng(0).uniform(*_FOLDER_SECONDS, files)
    for case, durations in cases.items():
        runs = {name: partial(run, [*map(subjects.recording, durations)]) for name, run in each.items()}
        # A short length is repeated warm, which is the peers' best case. A folder's lengths are new to them.
        is_short = len(durations) == 1 and durations[0] < _LONG_SECONDS
        if is_short:
            median_seconds(runs, 2)
        times = median_seconds(runs, rounds if is_short else 1)
        fastest = min(times[name] for name in others)
        ratios = {
            "cpu / PyTorch": times[PYTORCH] / times["cpu"],
            "cpu / ONNX Runtime": times[ONNX_RUNTIME] / times["cpu"],
            "openvino / fastest peer": fastest / times["openvino"],
            "light / fastest peer": fastest / times["light"] if "light" in times else "",
        }
        yield {"Model": family, "Input": case} | times | {"light": times.get("light", "")} | ratios


def sounds(family, others, folder):
    """Against PyTorch in fp32. Random weights make no speech, so the vocoders get the demo's mels."""
    bundle = subjects.full_size_bundle(family, folder)
    emg = subjects.recording(5)
    demo = Synthesizer("demo")
    speech = np.concatenate([demo.spectrogram(path) for path in sorted(subjects.EXAMPLES.glob("*.npy"))])
    results = {name: (peer.encode(emg), peer.vocode(speech)) for name, peer in others.items()}
    for engine in _ENGINES:
        with closing(load_pipeline(bundle, engine=engine)) as pipeline:
            log_mel = pipeline.run(pipeline.preprocess(Recording(emg)), "mel").log_mel
            results[engine] = log_mel, run_all(pipeline.stages[-1].runner, speech[None]).ravel()
    exact_mel, exact = results.pop(PYTORCH)
    for name, (log_mel, samples) in results.items():
        yield {
            "Model": family,
            "Runs on": name,
            "Encoder's mean log-mel error": float(np.abs(log_mel - exact_mel).mean()),
            "Vocoder's SNR (dB)": float(20 * np.log10(np.linalg.norm(exact) / np.linalg.norm(samples - exact))),
            "Its log-mel error": compare(samples, exact, output="audio", full_precision=False).error,
            "Its PESQ": pesq(16000, *(soxr.resample(x, mel.SAMPLE_RATE_HZ, 16000) for x in (exact, samples))),
        }


@click.command(help=__doc__)
@click.option("--model", "families", type=click.Choice(FAMILIES), multiple=True, default=FAMILIES)
@click.option("--seconds", "lengths", type=float, multiple=True, default=[1, 5, 60])
@click.option("--files", default=100, help="In the folder of mixed lengths.")
@click.option("--rounds", default=7, help="A folder, and input of 30 s or more, run once.")
@click.option("--bundles", type=click.Path(path_type=Path), help="Keep the exported bundles in this folder.")
def main(families, lengths, files, rounds, bundles):
    warnings.simplefilter("ignore")
    torch.set_num_threads(usable_cores())
    print(subjects.machine())
    for dtype in (torch.float32, torch.bfloat16)[: 1 + has_bf16()]:
        print(f"Matrix product in {dtype}: {product_limit(dtype):.0f} GFLOP/s")
    print("Times are in seconds, and ratios are of speed.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = bundles or Path(scratch)
        others = {family: peers(family) for family in families}
        print_table(
            row for family in families for row in speeds(family, others[family], folder, lengths, files, rounds)
        )
        print_table(row for family in families for row in sounds(family, others[family], folder))


if __name__ == "__main__":
    main()
