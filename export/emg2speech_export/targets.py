"""Add TensorRT engines to a bundle, from its ONNX graphs alone."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec
import onnx

from emg2speech.agreement import compare
from emg2speech.arrays import Float32
from emg2speech.engine import graph_runner
from emg2speech.manifest import Stage, Stateful, TensorRt, Whole
from emg2speech.runners import run_all
from emg2speech_engines.graph import FixedShapes, usable_cores
from emg2speech_engines.onnx_runtime import CpuGraph
from emg2speech_engines.specialize import in_half_precision, with_fixed_shape
from emg2speech_engines.tensorrt import rtx_builder
from emg2speech_export.errors import ExportError

COMPUTE_CAPABILITIES = {"rtx4090": 89}


def engine_sizes(stage: Stage) -> tuple[int, ...]:
    """Each engine holds a copy of the weights, so there are few: a word, a sentence, and a block if need be."""
    if isinstance(stage, Whole):
        raise ExportError(f"The {stage.name} takes whole utterances, so it has no fixed shapes.")
    context = 0 if isinstance(stage, Stateful) else stage.left_frames + stage.right_frames
    return tuple(sorted({128, 512, max(512, 1 << (3 * context // 2).bit_length())}))


def with_engines(
    stage: Stage, folder: Path, check: tuple[Float32, Float32], target: str, log: Callable[[str], None]
) -> Stage:
    """Build into `folder`, in place of any earlier engines for that GPU. `check` is an input and its output."""
    capability, version = COMPUTE_CAPABILITIES[target], rtx_builder.installed_version()
    half = in_half_precision(onnx.load(folder / stage.portable.file))
    kept = []
    for variant in stage.variants:
        if isinstance(variant, TensorRt) and variant.compute_capability == capability:
            (folder / variant.file).unlink()
        else:
            kept.append(variant)
    with tempfile.TemporaryDirectory() as scratch:
        graphs = {size: Path(scratch, f"{size}.onnx") for size in engine_sizes(stage)}
        for size, path in graphs.items():
            onnx.save(with_fixed_shape(half, size), path)
        _validate(stage, graphs, *check)
        for size, path in graphs.items():
            log(f"Building the {stage.name} for {target} at {size} frames with {rtx_builder.NAME} {version}")
            engine = TensorRt(
                file=f"{stage.name}.sm{capability}.{size}.engine",
                frames=size,
                compute_capability=capability,
                precision="fp16",
                builder=rtx_builder.NAME,
                builder_version=version,
            )
            rtx_builder.build(path, folder / engine.file, capability)
            kept.append(engine)
    return msgspec.structs.replace(stage, variants=tuple(kept))


def _validate(stage: Stage, graphs: dict[int, Path], frames: Float32, expected: Float32) -> None:
    """The engines cannot run here, but the graphs that they are built from can."""
    for size, path in graphs.items():
        graph = FixedShapes({size: CpuGraph(path, threads=usable_cores())})
        found = run_all(graph_runner(stage, graph), frames)
        if not (result := compare(found, expected, output=stage.output, full_precision=False)):
            raise ExportError(f"In fp16 at {size} frames the {stage.name} differs from PyTorch: {result}.")
