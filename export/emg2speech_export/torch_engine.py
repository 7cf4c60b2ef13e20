"""The PyTorch engine: a `Synthesizer` straight from checkpoints, with no export."""

import os
from pathlib import Path

import torch
from torch import nn

from emg2speech.arrays import Float32
from emg2speech.backends.check import check_stage
from emg2speech.backends.cpu import cpu_runner
from emg2speech.backends.engine_files import fixed_sizes
from emg2speech.errors import EngineError
from emg2speech.manifest import Stage, Stateful
from emg2speech.pipeline import EngineChoice, Pipeline, Step
from emg2speech.runners import Runner
from emg2speech.synthesizer import Synthesizer
from emg2speech_export import stages
from emg2speech_export.checkpoints.recognize import load_checkpoint, load_vocoder
from emg2speech_export.models.flat import SinglePass, StreamStep
from emg2speech_export.synthetic import synthetic_emg, synthetic_mel
from emg2speech_export.torch_graph import CapturedGraph, TorchGraph, reference

AnyPath = str | os.PathLike[str]


def load(
    checkpoint: AnyPath, *, vocoder: AnyPath | None = None, normalizers: AnyPath | None = None, device: str = "cpu"
) -> Synthesizer:
    """On "cpu" it is eager fp32. On "cuda" it uses the Triton kernels, fp16 and CUDA graphs."""
    if device not in ("cpu", "cuda") or (device == "cuda" and not torch.cuda.is_available()):
        raise EngineError(
            f"PyTorch cannot use the device {device!r} here. Use cpu, or cuda with a CUDA build and a GPU."
        )
    loaded, _ = load_checkpoint(Path(checkpoint), Path(normalizers) if normalizers else None)
    generator, causal = load_vocoder(Path(vocoder)) if vocoder else None, loaded.preprocessing.causal

    def step(stage: Stage, model: nn.Module, check: Float32) -> Step:
        first = _runner(stage, model, check, device, causal)
        return Step(
            stage.name, first, first if stage.live is stage else _runner(stage.live, model, check, device, causal)
        )

    emg = synthetic_emg(stages.CHECK_FRAMES, loaded.input.channels)
    steps = [step(stages.encoder_stage(loaded.encoder), loaded.encoder, emg)]
    last = stages.vocoder_stage(generator, causal=causal)
    if generator:
        steps.append(step(last, generator, synthetic_mel(stages.CHECK_FRAMES)))
    else:
        steps.append(Step(last.name, *[cpu_runner(last, Path(), threads=1)] * 2))
    engine = EngineChoice(f"torch-{device}", "asked for")
    return Synthesizer(Pipeline(os.fspath(checkpoint), loaded.input, loaded.preprocessing, steps, engine, lambda: None))


def _runner(stage: Stage, model: nn.Module, check: Float32, device: str, causal: bool) -> Runner:
    module = StreamStep(model, check.shape[1:]) if isinstance(stage, Stateful) else SinglePass(model)
    if device == "cpu":
        return stage.runner(TorchGraph(module))
    graph = CapturedGraph(module, fixed_sizes(stage, live=causal), half=stage.portable.allows_fp16)
    if not (result := check_stage(stage, graph, check, reference(model, check))):
        raise EngineError(f"On CUDA the {stage.name} differs from the CPU's, with {result}. Use the device cpu.")
    return stage.runner(graph)
