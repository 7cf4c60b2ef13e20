"""The PyTorch engine: a `Synthesizer` straight from checkpoints, with no export."""

import os
from pathlib import Path

import torch

from emg2speech.backends.check import check_stage
from emg2speech.backends.cpu import cpu_runner
from emg2speech.backends.engine_files import fixed_sizes
from emg2speech.errors import EngineError
from emg2speech.manifest import Stage, Stateful
from emg2speech.pipeline import EngineChoice, Pipeline, Step
from emg2speech.runners import Runner
from emg2speech.synthesizer import Synthesizer
from emg2speech_export.checkpoints.recognize import load_encoder, load_unit_decoder, load_vocoder
from emg2speech_export.models.flat import SinglePass, StreamStep
from emg2speech_export.parts import parts_of
from emg2speech_export.stages import Part
from emg2speech_export.torch_graph import CapturedGraph, TorchGraph

AnyPath = str | os.PathLike[str]


def load(
    checkpoint: AnyPath,
    *,
    vocoder: AnyPath | None = None,
    normalizers: AnyPath | None = None,
    unit_decoder: AnyPath | None = None,
    device: str = "cpu",
) -> Synthesizer:
    """On "cpu" it is eager fp32. On "cuda" it uses the Triton kernels, fp16 and CUDA graphs."""
    if device not in ("cpu", "cuda") or (device == "cuda" and not torch.cuda.is_available()):
        raise EngineError(
            f"PyTorch cannot use the device {device!r} here. Use cpu, or cuda with a CUDA build and a GPU."
        )
    loaded, _ = load_encoder(Path(checkpoint), Path(normalizers) if normalizers else None)
    decoder = load_unit_decoder(Path(unit_decoder)) if unit_decoder else None

    def step(part: Part | Stage) -> Step:
        if not isinstance(part, Part):
            return Step(part, *[cpu_runner(part, Path(), threads=1)] * 2)
        runners = [_runner(form, part, device, loaded.preprocessing.causal) for form in part.stage.forms]
        return Step(part.stage, runners[0], runners[-1])

    steps = [step(part) for part in parts_of(loaded, decoder, load_vocoder(Path(vocoder)) if vocoder else None)]
    engine = EngineChoice(f"torch-{device}", "asked for")
    return Synthesizer(Pipeline(os.fspath(checkpoint), loaded.input, loaded.preprocessing, steps, engine, lambda: None))


def _runner(stage: Stage, part: Part, device: str, causal: bool) -> Runner:
    check = part.synthetic(part.check_frames)
    module = StreamStep(part.model, check.shape[1:]) if isinstance(stage, Stateful) else SinglePass(part.model)
    if device == "cpu" or not stage.accelerated:
        return stage.runner(TorchGraph(module))
    graph = CapturedGraph(module, fixed_sizes(stage, live=causal), half=stage.portable.allows_fp16)
    if not (result := check_stage(stage, graph, check, part.reference(check))):
        raise EngineError(f"On CUDA the {stage.name} differs from the CPU's, with {result}. Use the device cpu.")
    return stage.runner(graph)
