"""Full-size CGS-ETS and HiFi-GAN V1, with random weights, through the SDK's runners on the PyTorch engine."""

import copy
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

from emg2speech.agreement import compare
from emg2speech.runners import StatefulRunner, WindowedRunner, run_all
from emg2speech_engines.graph import Graph
from emg2speech_export.models.config import PRESETS
from emg2speech_export.models.encoder import Encoder
from emg2speech_export.models.flat import SinglePass, StreamStep
from emg2speech_export.models.hifigan import HifiGan, HifiGanConfig
from emg2speech_export.synthetic import synthetic_emg
from emg2speech_export.torch_graph import CapturedGraph, TorchGraph, reference

V1 = HifiGanConfig(
    resblock="1",
    upsample_rates=(8, 8, 2, 2),
    upsample_kernel_sizes=(16, 16, 4, 4),
    upsample_initial_channel=512,
    resblock_kernel_sizes=(3, 7, 11),
    resblock_dilation_sizes=((1, 3, 5),) * 3,
)
_SIZES = (128, 512)
_PAPER_FRAMES, _FIVE_SECONDS_FRAMES = 25, 430  # The papers time 200 samples.


def check_pipeline(device: str, *, vocoder_config: HifiGanConfig = V1, rounds: int = 30) -> dict[str, Any]:
    """Times run from preprocessed EMG on the host to the result on the host."""
    torch.manual_seed(0)
    encoder, vocoder = Encoder(PRESETS["cgs-ets"]).eval(), HifiGan(vocoder_config).eval()

    def graph(module: torch.nn.Module) -> Graph:
        return CapturedGraph(module, _SIZES, half=True) if device == "cuda" else TorchGraph(module)

    step = StreamStep(encoder, (8, 8))
    encode = StatefulRunner(graph(step), step.delay_frames, step.state_size, _SIZES[-1])
    speak = WindowedRunner(graph(SinglePass(vocoder)), *vocoder.context_frames, _SIZES[-1])
    emg = synthetic_emg(_SIZES[-1] + 8, 8)
    log_mel = reference(encoder, emg)
    mel_result = compare(run_all(encode, emg[None])[0], log_mel, output="mel", full_precision=False)
    audio = run_all(speak, log_mel[None, :100])[0]
    audio_result = compare(audio, reference(vocoder, log_mel[:100]), output="audio", full_precision=False)

    first, second = (SinglePass(copy.deepcopy(model)).to(device).requires_grad_(False) for model in (encoder, vocoder))

    def eager() -> None:
        # With gradients on but nothing to learn, the operators take their plain PyTorch forms.
        with torch.autocast(device, torch.float16, device == "cuda"):
            frames = torch.from_numpy(emg[None, :_FIVE_SECONDS_FRAMES]).to(device)
            second(*first(frames))[0].cpu()

    ours = _milliseconds(lambda: run_all(speak, run_all(encode, emg[None, :_FIVE_SECONDS_FRAMES])), rounds)
    theirs = _milliseconds(eager, max(1, rounds // 3))
    return {
        "passed": bool(mel_result and audio_result),
        "encoder": str(mel_result),
        "vocoder": str(audio_result),
        "encode 200 samples ms": _milliseconds(lambda: run_all(encode, emg[None, :_PAPER_FRAMES]), rounds),
        "speak 5 s ms": ours,
        "speak 5 s in eager PyTorch ms": theirs,
        "times as fast": theirs / ours,
    }


def _milliseconds(run: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds + 1):
        started = time.perf_counter()
        run()
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times[1:])
