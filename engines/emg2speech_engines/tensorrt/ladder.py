"""The ways to build an engine on this machine, from the fastest result to the surest."""

import sysconfig
from dataclasses import dataclass, replace

from emg2speech_engines.cuda.gpu import Gpu, gpu_if_any
from emg2speech_engines.graph import GraphError
from emg2speech_engines.tensorrt import libraries
from emg2speech_engines.tensorrt.build import FULL, RTX, Build, Precision, Request
from emg2speech_engines.tensorrt.libraries import Library

# TensorRT-RTX serves GeForce and workstation cards only.
_RTX_CAPABILITIES = (75, 80, 86, 89, 120, 121)


@dataclass(frozen=True, kw_only=True)
class Ladder:
    request: Request
    gpu: Gpu | None  # The target, if it is in this machine.
    rungs: tuple[Build, ...]
    obstacles: tuple[str, ...]  # Why other rungs are missing.

    def rungs_for(self, *, fp16: bool, plugins: bool) -> list[Build]:
        """For a graph that may not allow fp16, or have no use for plugins."""
        rungs = [
            replace(rung, precision=rung.precision if fp16 else "fp32", plugins=rung.plugins and plugins)
            for rung in self.rungs
        ]
        return list(dict.fromkeys(rungs))


def ladder_for(compute_capability: int, request: Request) -> Ladder:
    """Plugins, then the same builder without them, then the other builder. Each comes in fp16 and then in fp32."""
    gpu = gpu_if_any()
    if gpu and gpu.compute_capability != compute_capability:
        gpu = None
    ways: list[tuple[Library, bool]] = []
    obstacles = []
    for name in [request.builder] if request.builder else [FULL, RTX]:
        try:
            library = _builder(name, compute_capability, gpu)
        except GraphError as error:
            obstacles.append(str(error))
            continue
        if name == FULL and request.plugins:
            if libraries.has_module("triton"):
                ways.append((library, True))
            else:
                obstacles.append(_no_triton())
        ways.append((library, False))
    if request.builder or not request.plugins:
        del ways[1:]
    precisions: list[Precision] = [request.precision] if request.precision else ["fp16", "fp32"]
    rungs = tuple(
        library.build(compute_capability, precision, plugins=plugins)
        for library, plugins in ways
        for precision in precisions
    )
    return Ladder(request=request, gpu=gpu, rungs=rungs, obstacles=tuple(obstacles))


def _builder(name: str, compute_capability: int, gpu: Gpu | None) -> Library:
    if name == RTX and compute_capability not in _RTX_CAPABILITIES:
        raise GraphError(f"{RTX} has no sm_{compute_capability} target")
    if name == FULL and gpu is None:
        raise GraphError(f"{FULL} builds only on an sm_{compute_capability} GPU")
    library = libraries.installed(name)
    if library is None or not libraries.has_module("onnx"):
        raise GraphError(f"{name if library is None else 'onnx'} is not installed ({libraries.how_to_install(name)})")
    if gpu:
        libraries.require_running(name, gpu)
    return library


def _no_triton() -> str:
    if sysconfig.get_platform().startswith("linux"):
        return f"the plugins need Triton ({libraries.how_to_install(FULL)})"
    return "the plugins need Triton, which is published only for Linux"
