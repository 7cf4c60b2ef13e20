"""Describe a model as a stage, and write the graphs that the description names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from torch import nn

from emg2speech.arrays import Float32
from emg2speech.manifest import HostStep, Portable, SinglePass, Stage, Stateful, Tiled, TiledBf16, Whole, Windowed
from emg2speech_engines.files import save_sharing_weights
from emg2speech_engines.tiling.planes import tiled_planes
from emg2speech_engines.tiling.rewrite import tiled
from emg2speech_export import torch_graph
from emg2speech_export.models import flat
from emg2speech_export.tracing import trace
from emg2speech_export.validation import lengths_to_check

# Longer than the largest fixed shape, so that every shape must carry state to pass the check.
CHECK_FRAMES = 520
_STATEFUL_BLOCK_FRAMES = 512
_SINGLE_PASS_FRAMES = 2048

Synthetic = Callable[[int], Float32]  # An input of so many frames.


@dataclass(frozen=True)
class Part:
    """A stage that has a graph, on its way into a bundle."""

    stage: Stage
    model: nn.Module
    write: Callable[[Path], None]
    reference: Callable[[Float32], Float32]
    lengths: Sequence[int]  # Those to validate, ascending.
    synthetic: Synthetic
    check_frames: int = CHECK_FRAMES

    @classmethod
    def of(cls, stage: Stage, model: nn.Module, synthetic: Synthetic, windows: Sequence[int] = (2,)) -> "Part":
        write = partial(write_graphs, stage, model.eval(), synthetic(1).shape[1:])
        reference = partial(torch_graph.reference, model)
        return cls(stage, model, write, reference, lengths_to_check(stage, windows), synthetic)


def stateful(
    model: nn.Module,
    synthetic: Synthetic,
    portable: Portable | None = None,
    *,
    single_pass: bool = False,
    **fields: Any,
) -> Stateful:
    """Flushing a delay costs as much as that many more frames. A `single_pass` spares a short recording that."""
    step, name = flat.StreamStep(model.eval(), synthetic(1).shape[1:]), fields["name"]
    single = SinglePass(file=f"{name}.single-pass.onnx", max_frames=_SINGLE_PASS_FRAMES)
    return Stateful(
        variants=(portable or Portable(file=f"{name}.onnx"), *[single] * (single_pass and step.delay_frames > 0)),
        delay_frames=step.delay_frames,
        block_frames=_STATEFUL_BLOCK_FRAMES,
        state_size=step.state_size,
        **fields,
    )


def windowed(context: tuple[int, int], **fields: Any) -> Windowed:
    fields.setdefault("variants", (Portable(file=f"{fields['name']}.onnx"),))
    return Windowed(left_frames=context[0], right_frames=context[1], **fields)


def on_host(step: HostStep, **fields: Any) -> Stateful:
    """One that answers at once, and keeps its own state."""
    return Stateful(variants=(step,), delay_frames=0, block_frames=_STATEFUL_BLOCK_FRAMES, state_size=1, **fields)


def write_graphs(stage: Stage, model: nn.Module, frame_shape: tuple[int, ...], folder: Path) -> None:
    graphs: dict[str, onnx.ModelProto] = {}
    for form in stage.forms:
        module = flat.StreamStep(model, frame_shape) if isinstance(form, Stateful) else flat.SinglePass(model)
        graphs[form.portable.file] = trace(module, frame_shape, whole=isinstance(form, Whole))
    if single := stage.find(SinglePass):
        graphs[single.file] = trace(flat.SinglePass(model), frame_shape)
    if fast := stage.find(Tiled):
        plain = graphs[stage.portable.file]
        graphs[fast.file] = (
            tiled_planes(plain) if isinstance(stage, Whole) else tiled(plain, block_frames=stage.block_frames)
        )
    if isinstance(stage, Windowed) and (rounded := stage.find(TiledBf16)):
        graphs[rounded.file] = tiled(graphs[stage.portable.file], block_frames=stage.block_frames, bf16=True)
    save_sharing_weights(graphs, folder, f"{stage.name}.weights")
