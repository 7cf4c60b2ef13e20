"""The PyTorch engine: a `Synthesizer` straight from checkpoints, with no export."""

import copy
import os
from pathlib import Path

import torch
from torch import nn

from emg2speech.bundles import Stage, Stateful
from emg2speech.errors import EngineError
from emg2speech.parallel import Cores
from emg2speech.runners import Runner
from emg2speech.runtime import Check, EngineChoice, LoadedStage, Pipeline, cpu_runner, fixed_sizes, runner_on
from emg2speech.synthesizer import Synthesizer
from emg2speech_engines.graph import Graph, usable_cores
from emg2speech_export.bundling.parts import parts_of
from emg2speech_export.bundling.stages import Part
from emg2speech_export.checkpoints.recognize import load_encoder, load_unit_decoder, load_vocoder
from emg2speech_export.models.flat import PlainPass, StreamStep
from emg2speech_export.torch_graph import CapturedGraph, TorchGraph

AnyPath = str | os.PathLike[str]


def load(
    checkpoint: AnyPath,
    *,
    vocoder: AnyPath | None = None,
    normalizers: AnyPath | None = None,
    unit_decoder: AnyPath | None = None,
    framing: str | None = None,
    device: str = "cpu",
) -> Synthesizer:
    """On "cpu" it is eager fp32. On "cuda" it uses the Triton kernels, fp16 and CUDA graphs."""
    if device not in ("cpu", "cuda") or (device == "cuda" and not torch.cuda.is_available()):
        raise EngineError(
            f"PyTorch cannot use the device {device!r} here. Use cpu, or cuda with a CUDA build and a GPU."
        )
    loaded, _ = load_encoder(Path(checkpoint), Path(normalizers) if normalizers else None, framing=framing)
    decoder = load_unit_decoder(Path(unit_decoder)) if unit_decoder else None

    parts = parts_of(loaded, decoder, load_vocoder(Path(vocoder)) if vocoder else None)
    pipeline = Pipeline(
        name=os.fspath(checkpoint),
        input=loaded.input,
        preprocessing=loaded.preprocessing,
        stages=[_loaded_stage(part, device, loaded.preprocessing.causal) for part in parts],
        engine=EngineChoice(f"torch-{device}", "asked for"),
        cores=Cores(count=usable_cores()),
        on_gpu=device == "cuda",
    )
    return Synthesizer.from_pipeline(pipeline)


def _loaded_stage(part: Part | Stage, device: str, causal: bool) -> LoadedStage:
    if not isinstance(part, Part):
        runner = cpu_runner(part, Path())
        return LoadedStage(part, runner, runner)
    runners = [_runner(form, part, device, causal) for form in part.stage.forms]
    return LoadedStage(part.stage, runners[0], runners[-1])


def _runner(stage: Stage, part: Part, device: str, causal: bool) -> Runner:
    frames = part.synthetic(part.check_frames)

    def module_for(file: str) -> nn.Module:
        if isinstance(stage, Stateful) and file == stage.portable.file:
            return StreamStep(part.model, frames.shape[1:])
        return PlainPass(part.model)

    if device == "cpu" or not stage.accelerated:
        return runner_on(stage, lambda variant: TorchGraph(module_for(variant.file)))

    half = stage.portable.allows_fp16 and not stage.feeds_a_choice
    graphs: dict[str, Graph] = {}
    for file, sizes in fixed_sizes(stage, files=stage is part.stage, live=causal).items():
        if sizes:
            graphs[file] = CapturedGraph(module_for(file), sizes, half=half)
        else:  # It cannot be padded, and a CUDA graph for each length would hold memory for ever.
            graphs[file] = TorchGraph(copy.deepcopy(module_for(file)).cuda())
    result = Check(stage, frames, part.reference(frames), part.reference).every_shape(graphs)
    if not result:
        raise EngineError(f"On CUDA the {stage.name} differs from the CPU's, with {result}. Use the device cpu.")
    return runner_on(stage, lambda variant: graphs[variant.file])
