"""TensorRT or TensorRT-RTX: the bundle's own engines if they fit this machine and pass, and else new ones."""

import logging
from typing import TYPE_CHECKING

from emg2speech.bundles import Bundle, Stage, TensorRt
from emg2speech.runners import Runner
from emg2speech.runtime.backends.base import Backend, Loading
from emg2speech.runtime.backends.fixed_sizes import sizes_in
from emg2speech.runtime.backends.tensorrt.climb import Progress, climb, passed_before, prove
from emg2speech.runtime.backends.tensorrt.engines import EngineFile, Engines
from emg2speech.runtime.variants import runner_on
from emg2speech_engines.cuda.gpu import find_gpu
from emg2speech_engines.graph import GraphError
from emg2speech_engines.tensorrt import libraries
from emg2speech_engines.tensorrt.build import Request
from emg2speech_engines.tensorrt.ladder import ladder_for

if TYPE_CHECKING:
    from emg2speech_engines.cuda.device import Device

# A build takes long enough that the user should hear of it.
_log = logging.getLogger("emg2speech").warning


class TensorRtBackend(Backend):
    on_gpu = True

    def __init__(self, loading: Loading) -> None:
        super().__init__(loading)
        self._gpu = find_gpu()
        self._resources = loading.resources
        self._device: Device | None = None
        self._places: list[str] = []

    @classmethod
    def why_auto_skips(cls, loading: Loading) -> str | None:
        # Building takes minutes, so it is never done for a bundle that was not exported for a GPU.
        return None if cls.is_expected(loading.bundle) else "the bundle has no engines"

    @classmethod
    def is_expected(cls, bundle: Bundle) -> bool:
        return bool(bundle.manifest.engine_files)

    @property
    def setup(self) -> str:
        return "; ".join([f"on {self._gpu}", *self._places])

    def runner(self, stage: Stage) -> Runner:
        engines = self._checked_engines(stage)
        graphs = engines.load(self._opened_device(), self._cache)
        name = self._bundle.manifest.title(stage)
        self._places.append(f"{name}: {engines.build}")
        failure = next((graph.capture_failure for graph in graphs.values() if graph.capture_failure), None)
        if failure:
            self._places[-1] += f", without CUDA graphs ({failure})"
            _log(f"The {name} runs without CUDA graphs, which is slower: {failure}.")
        return runner_on(stage, lambda variant: graphs[variant.file])

    def _checked_engines(self, stage: Stage) -> Engines:
        # Those for this GPU say best what was asked for.
        listed = sorted(stage.engines, key=lambda e: e.build.compute_capability != self._gpu.compute_capability)
        ladder = ladder_for(self._gpu.compute_capability, listed[0].request if listed else Request())
        bundled = self._bundled(stage, [engine for engine in listed if libraries.fits(engine.build, self._gpu)])
        if bundled:
            libraries.require_running(bundled.build.library, self._gpu)
            if bundled.verdict(self._gpu, self._cache).has_passed:
                return bundled
        rebuilt = passed_before(self._bundle, stage, ladder, self._cache)
        if rebuilt:
            return rebuilt

        unfit = f"the bundle's engines are for {listed[0].build.in_full}" if listed else "the bundle has no engines"
        if bundled:
            try:
                prove(bundled, self._gpu, self._cache)
                return bundled
            except GraphError as error:
                unfit = f"the bundle's engine failed ({error})"
        try:
            return climb(self._bundle, stage, ladder, self._cache, _explaining(unfit)).engines
        except GraphError as error:
            raise GraphError(f"{unfit}, and {error}") from error

    def _bundled(self, stage: Stage, fitting: list[TensorRt]) -> Engines | None:
        bundle = self._bundle
        files = {
            str(engine.graph): EngineFile(bundle.folder / engine.file, bundle.manifest.sha256[engine.file])
            for engine in fitting
        }
        if files.keys() != sizes_in(bundle.manifest, stage).keys():
            return None
        for engine in fitting:
            bundle.verify(engine.file)
        return Engines(bundle, stage, fitting[0].build, files)

    def _opened_device(self) -> "Device":
        from emg2speech_engines.cuda.device import Device

        if self._device is None:
            self._device = Device()
            self._resources.callback(self._device.close)
        return self._device


def _explaining(cause: str) -> Progress:
    """A log whose first message comes after the reason for building at all."""
    preface = [f"New engines are needed: {cause}."]

    def log(message: str) -> None:
        _log("\n".join([*preface, message]))
        preface.clear()

    return log
