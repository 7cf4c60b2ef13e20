"""The PyTorch engine: a `Synthesizer` straight from checkpoints, with no export."""

import copy
import os
from pathlib import Path

import torch

from emg2speech.backends.check import Check
from emg2speech.backends.cpu import cpu_runner
from emg2speech.backends.fixed_sizes import fixed_sizes, runner_over
from emg2speech.errors import EngineError
from emg2speech.manifest import Stage, Stateful
from emg2speech.pipeline import EngineChoice, Pipeline, Step
from emg2speech.runners import Runner
from emg2speech.synthesizer import Synthesizer
from emg2speech_engines.graph import Graph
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
    name = os.fspath(checkpoint)
    return Synthesizer(
        Pipeline(name, loaded.input, loaded.preprocessing, steps, engine, lambda: None, on_gpu=device == "cuda")
    )


def _runner(stage: Stage, part: Part, device: str, causal: bool) -> Runner:
    frames = part.synthetic(part.check_frames)
    single_pass = SinglePass(part.model)
    main = StreamStep(part.model, frames.shape[1:]) if isinstance(stage, Stateful) else single_pass
    if device == "cpu" or not stage.accelerated:
        return stage.runner(TorchGraph(main))

    graphs: dict[str, Graph] = {}
    for file, sizes in fixed_sizes(stage, files=stage is part.stage, live=causal).items():
        module = main if file == stage.portable.file else single_pass
        if sizes:
            graphs[file] = CapturedGraph(module, sizes, half=stage.portable.allows_fp16)
        else:  # It cannot be padded, and a CUDA graph for each length would hold memory for ever.
            graphs[file] = TorchGraph(copy.deepcopy(module).cuda())
    result = Check(stage, frames, part.reference(frames), part.reference).every_shape(graphs)
    if not result:
        raise EngineError(f"On CUDA the {stage.name} differs from the CPU's, with {result}. Use the device cpu.")
    return runner_over(stage, graphs)
