"""A PyTorch module behind the engines' `Graph` interface. It needs only PyTorch and NumPy."""

import copy
import threading

import numpy as np
import torch
from torch import Tensor, nn

from emg2speech.arrays import Float32
from emg2speech_engines.graph import INPUT, MASK, NEXT_STATE, OUTPUT, STATE, Arrays
from emg2speech_export.models.flat import PlainPass
from emg2speech_export.models.layers.mamba import Mamba

_WARM_UP_RUNS = 3


class TorchGraph:
    """Eager fp32, at any batch size and length, wherever the module is."""

    sizes: tuple[int, ...] = ()
    batches = True

    def __init__(self, module: nn.Module) -> None:
        self._module = module

    @torch.inference_mode()
    def run(self, inputs: Arrays) -> Arrays:
        device = next((parameter.device for parameter in self._module.parameters()), None)
        given = [torch.tensor(inputs[name], device=device) for name in (INPUT, MASK, STATE) if name in inputs]
        return {
            name: value.cpu().numpy() for name, value in zip((OUTPUT, NEXT_STATE), self._module(*given), strict=False)
        }


def reference(model: nn.Module, frames: Float32) -> Float32:
    """What every variant and engine is held to: one fp32 pass over (frames, ...)."""
    result: Float32 = TorchGraph(PlainPass(model)).run({INPUT: frames[None]})[OUTPUT][0]
    return result


def in_half_precision(model: nn.Module) -> nn.Module:
    """A copy whose products have fp16 weights, for use under autocast. What follows LyRIC stays fp32."""
    model = copy.deepcopy(model)
    wide = {layer for m in model.modules() if isinstance(m, Mamba) for layer in (m.x_proj, m.dt_proj, m.out_proj)}
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d | nn.ConvTranspose1d) and module not in wide:
            module.half()
    return model


class CapturedGraph:
    """A module on CUDA at a few fixed lengths, each replayed as one CUDA graph. State stays on the GPU."""

    batches = False

    def __init__(self, module: nn.Module, sizes: tuple[int, ...], *, half: bool) -> None:
        self.sizes = sizes
        self._half = half
        self._module = (in_half_precision(module) if half else copy.deepcopy(module)).cuda()
        self._captured: dict[int, tuple[torch.cuda.CUDAGraph, dict[str, Tensor], tuple[Tensor, ...]]] = {}
        self._lock = threading.Lock()

    @torch.inference_mode()
    def run(self, inputs: Arrays) -> Arrays:
        given = {name: torch.as_tensor(inputs[name]) for name in (INPUT, MASK, STATE) if name in inputs}
        with self._lock:
            size = given[INPUT].shape[1]
            if size not in self._captured:
                self._captured[size] = self._capture({name: value.cuda().clone() for name, value in given.items()})
            graph, buffers, outputs = self._captured[size]
            for name, value in given.items():
                buffers[name].copy_(value, non_blocking=True)
            graph.replay()
            state = {NEXT_STATE: outputs[1].clone()} if STATE in inputs else {}
            return state | {OUTPUT: np.asarray(outputs[0].float().cpu())}

    def _capture(
        self, buffers: dict[str, Tensor]
    ) -> tuple[torch.cuda.CUDAGraph, dict[str, Tensor], tuple[Tensor, ...]]:
        graph = torch.cuda.CUDAGraph()
        with torch.autocast(buffers[INPUT].device.type, torch.float16, self._half, cache_enabled=False):
            # Kernels are compiled and chosen on their first runs, which a capture cannot hold.
            for _ in range(_WARM_UP_RUNS):
                self._module(*buffers.values())
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                outputs = self._module(*buffers.values())
        return graph, buffers, outputs
