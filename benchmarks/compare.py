"""Raw EMG to audio: emg2speech beside plain PyTorch and a plain ONNX export, interleaved in one run."""

import statistics
import tempfile
import time
import warnings
from pathlib import Path

import click
import numpy as np
import onnxruntime
import torch

from benchmarks import subjects
from emg2speech import Recording, Synthesizer
from emg2speech.conditioning import model_input
from emg2speech_engines.graph import usable_cores
from emg2speech_export.models.config import PRESETS
from emg2speech_export.models.flat import SinglePass
from emg2speech_export.torch_graph import reference
from emg2speech_export.tracing import trace


def plain_session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    # Otherwise one session's idle threads would slow whatever runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def peers(family):
    """Both use our preprocessing and encoder definition, and the authors' vocoder class."""
    checkpoint, vocoder = subjects.full_size(family), subjects.upstream_v1()
    encoder_session = plain_session(trace(SinglePass(checkpoint.encoder), (8, 8)))
    exported = torch.onnx.export(
        vocoder, (torch.zeros(1, 80, 50),), input_names=["mel"], dynamic_shapes=({2: "time"},), verbose=False
    )
    vocoder_session = plain_session(exported.model_proto)

    def frames(emg):
        return model_input(Recording(emg), checkpoint.input, checkpoint.preprocessing, model=family)

    @torch.inference_mode()
    def pytorch(emg):
        return vocoder(torch.from_numpy(reference(checkpoint.encoder, frames(emg))).T[None]).numpy().ravel()

    def onnx_runtime(emg):
        x = frames(emg)[None]
        (log_mel,) = encoder_session.run(None, {"input": x, "mask": np.ones(x.shape[:2], np.float32)})
        return vocoder_session.run(None, {"mel": log_mel.mT.copy()})[0].ravel()

    return {"PyTorch": pytorch, "ONNX Runtime": onnx_runtime}


def median_seconds(contenders, emg, rounds):
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            time.sleep(0.05)  # Lets the last contender's threads go idle.
            started = time.perf_counter()
            run(emg)
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(values) for name, values in times.items()}


@click.command(help=__doc__)
@click.option("--model", "families", type=click.Choice(PRESETS), multiple=True, default=["cgs-ets"])
@click.option("--seconds", "lengths", type=float, multiple=True, default=[1, 5, 30])
@click.option("--rounds", default=7, help="At 5 s or less. Longer inputs get fewer, but at least two.")
@click.option("--bundles", type=click.Path(path_type=Path), help="Keep the exported bundles in this folder.")
def main(families, lengths, rounds, bundles):
    warnings.simplefilter("ignore")
    torch.set_num_threads(usable_cores())
    rows = []
    for family in families:
        with tempfile.TemporaryDirectory() as scratch:
            synth = Synthesizer(subjects.full_size_bundle(family, bundles or Path(scratch)), engine="cpu")
            contenders = peers(family) | {"emg2speech": lambda emg, synth=synth: synth.synthesize(emg).samples}
            for seconds in lengths:
                emg = subjects.recording(seconds)
                wanted, _, found = (run(emg) for run in contenders.values())  # Also the warm-up.
                snr = 20 * np.log10(np.linalg.norm(wanted) / np.linalg.norm(found - wanted))
                slow, plain, ours = median_seconds(
                    contenders, emg, max(2, min(rounds, int(5 * rounds / seconds)))
                ).values()
                rows.append(
                    f"| {family} | {seconds:g} s | {slow:.2f} s | {plain:.2f} s | {ours:.2f} s "
                    f"| {slow / ours:.2f}x | {plain / ours:.2f}x | {snr:.0f} dB |"
                )
    print(subjects.machine())
    print("| Model | Input | PyTorch | ONNX Runtime | emg2speech | vs PyTorch | vs ONNX Runtime | SNR |")
    print("| --- " * 8 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
