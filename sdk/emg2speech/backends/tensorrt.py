"""TensorRT or TensorRT-RTX: the bundle's own engines if they fit this machine, and else new ones."""

import logging
import shlex
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from emg2speech.backends.check import check_stage, prove
from emg2speech.backends.engine_files import built_engine, jobs_for
from emg2speech.bundle import Bundle
from emg2speech.cache import Cache
from emg2speech.manifest import Stage, Whole
from emg2speech.runners import Runner
from emg2speech_engines.cuda.gpu import find_gpu
from emg2speech_engines.graph import FixedShapes, Graph, GraphError
from emg2speech_engines.tensorrt import building
from emg2speech_engines.tensorrt.libraries import FULL, RTX, Build, install_command, installed_version

_logger = logging.getLogger("emg2speech")


class TensorRtBackend:
    def __init__(self, bundle: Bundle, cache: Cache, resources: ExitStack) -> None:
        self._bundle, self._cache, gpu = bundle, cache, find_gpu()
        self._export_command = f"emg2speech-export {shlex.quote(bundle.name)} --target local"
        if not any(map(installed_version, (FULL, RTX))) or find_spec("cuda") is None:
            raise GraphError(f"TensorRT and cuda-bindings are needed: {install_command(RTX)}")
        builds = [engine.build for engine in bundle.manifest.stages[0].engines]
        fitting = [
            build
            for build in builds
            if (build.compute_capability, build.version) == (gpu.compute_capability, installed_version(build.library))
        ]
        self._bundled = bool(fitting)
        self._build = fitting[0] if fitting else self._new_build(builds, gpu.compute_capability)
        self.setup = f"{self._build} on {gpu}"

        from emg2speech_engines.cuda.device import Device

        self._device = Device()
        resources.callback(self._device.close)

    def runner(self, stage: Stage) -> Runner:
        try:
            graphs = {frames: self._load(path, key) for frames, path, key in self._engines(stage)}
            graph = next(iter(graphs.values())) if isinstance(stage, Whole) else FixedShapes(graphs)
            prove(self._bundle, stage, self.setup, self._cache, partial(check_stage, stage, graph))
        except GraphError as error:
            options = ["--precision fp32"] * (self._build.precision == "fp16") + ["--no-plugins"] * self._build.plugins
            raise GraphError(
                f"{str(error).rstrip('.')}. Build again with: {self._export_command}, "
                f"and if need be {' or '.join([*options, 'another --builder'])}"
            ) from error
        return stage.runner(graph)

    def _engines(self, stage: Stage) -> list[tuple[int, Path, str]]:
        """Each one's length, its file, and a name for its content."""
        if not self._bundled:
            log = _logger.warning  # A build takes long enough that the user should hear of it.
            paths = {
                job.frames: built_engine(self._bundle, job, self._cache, log)
                for job in jobs_for(self._bundle, stage, self._build)
            }
            return [(frames, path, path.stem) for frames, path in paths.items()]
        engines = [e for e in stage.engines if e.build.compute_capability == self._build.compute_capability]
        if not engines:
            raise GraphError(f"its {stage.name} has no engine for this GPU")
        for engine in engines:
            self._bundle.verify(engine.file)
        return [(e.frames, self._bundle.folder / e.file, self._bundle.manifest.sha256[e.file]) for e in engines]

    def _load(self, path: Path, key: str) -> Graph:
        from emg2speech_engines.tensorrt.runtime import TensorRtGraph

        name = f"{key}.kernels"
        return TensorRtGraph(
            self._device,
            self._build.library,
            path,
            kernel_cache=self._cache.read(name) or b"",
            save_kernels=partial(self._cache.write, name),
        )

    def _new_build(self, builds: list[Build], compute_capability: int) -> Build:
        """It keeps the precision of the bundle's engines, and their choice to do without plugins."""
        precision = builds[0].precision if builds else "fp16"
        plugins = all(build.plugins or build.library == RTX for build in builds)
        try:
            return building.choose_build(compute_capability, precision=precision, plugins=plugins)
        except GraphError as error:
            has = f"engines are for {builds[0]}" if builds else "bundle has no engines"
            raise GraphError(
                f"the {has}, and none can be built here. {error} Then run: {self._export_command}"
            ) from error
