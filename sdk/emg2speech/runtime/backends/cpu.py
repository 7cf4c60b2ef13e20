"""The CPU: fused kernels for each heavy stage that passes its check on them, and else ONNX Runtime.

The kernels' modules are imported only for such a stage, since that takes longer than a light model's sentence does.
"""

import logging
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from emg2speech.bundles import GraphVariant, Stage
from emg2speech.parallel import Cores
from emg2speech.runners import LateRunner, Runner, WindowedRunner
from emg2speech.runtime.backends.base import Backend, Loading
from emg2speech.runtime.backends.check import Check, Verdict
from emg2speech.runtime.backends.plain import cpu_runner
from emg2speech.runtime.variants import runner_on
from emg2speech_engines.graph import Contents, Graph, GraphError, needed_by
from emg2speech_engines.onnx_runtime import CpuGraph

if TYPE_CHECKING:
    from emg2speech_engines.fused.processor import Processor
    from emg2speech_engines.fused.team import Team

# With smaller weights, planning each new length takes longer than the kernels save.
_HEAVY_BYTES = 6_000_000

_logger = logging.getLogger("emg2speech")


class CpuBackend(Backend):
    """In fp32."""

    _may_round: ClassVar[bool] = False

    def __init__(self, loading: Loading) -> None:
        super().__init__(loading)
        self._loading = loading
        self._contents = dict(loading.contents)  # A stream may come later.
        self._team: Team | None = None
        self._places: list[str] = []
        loading.resources.callback(self._release)

    @property
    def setup(self) -> str | None:
        kernels = [f"kernels for {self._team.library.processor.vectors}"] if self._team else []
        return ", ".join([*kernels, *self._places]) or None

    @property
    def preprocessing_cores(self) -> Cores:
        if not self._team:
            return self._cores
        from emg2speech_engines.fused.filtering import both_ways

        return replace(self._cores, filter_both_ways=partial(both_ways, self._team.library))

    def runner(self, stage: Stage) -> Runner:
        if not is_heavy(stage, self._contents):
            return self._plain(stage)
        return self._best(Check.of(self._bundle, stage), may_round=self._may_round)

    def live_runner(self, stage: Stage, runner: Runner) -> Runner:
        """Always in fp32, so that the speech does not depend on how the input is cut."""
        if not is_heavy(stage.live, self._contents):
            return runner if stage.live is stage else self._plain(stage.live)
        if stage.live is stage and not self._may_round:
            return runner
        # The check is read now, since the bundle's folder may be gone when a stream comes.
        return LateRunner(partial(self._best, Check.of(self._bundle, stage.live), may_round=False))

    def _release(self) -> None:
        self._contents = {}
        self._team = None

    def _plain(self, stage: Stage) -> Runner:
        return cpu_runner(stage, self._bundle.folder, self._cores, self._contents)

    def _best(self, check: Check, *, may_round: bool) -> Runner:
        try:
            runner, precision = self._on_kernels(check, may_round)
        except GraphError as error:
            self._places.append(f"{check.stage.name} on ONNX Runtime ({error})")
            return self._plain(check.stage)
        self._places.append(f"{check.stage.name} in {precision}")
        return runner

    def _on_kernels(self, check: Check, may_round: bool) -> tuple[Runner, str]:
        from emg2speech.runtime.backends import kernels
        from emg2speech_engines.fused.coverage import covered
        from emg2speech_engines.fused.graph import FusedGraph, WithFallback

        stage = check.stage
        sources = {variant.file: covered(variant.file, self._contents) for variant in stage.graphs}
        self._team = self._team or kernels.team_for(self._loading)
        team = self._team
        bf16 = may_round and team.library.processor.has_bf16 and not stage.feeds_a_choice
        rounded = Verdict(self._bundle, stage, f"{team.library.name} bf16", self._cache)
        # A pass in fp32 after bf16 has failed is remembered as such, so that bf16 is not tried at every start.
        exact_setup = "fp32 only" if bf16 else "fp32"
        exact = Verdict(self._bundle, stage, f"{team.library.name} {exact_setup}", self._cache)

        def proven(verdict: Verdict, *, bf16: bool) -> Runner:
            graphs = {file: FusedGraph(source, team, bf16=bf16) for file, source in sources.items()}
            alone = _trimming(runner_on(stage, lambda variant: graphs[variant.file]))
            verdict.prove(lambda: check.every_path(alone, full_precision=not bf16))

            def open_graph(variant: GraphVariant) -> Graph:
                path = self._bundle.folder / variant.file
                plain = CpuGraph(path, threads=self._cores.count, contents=self._contents)
                return WithFallback(graphs[variant.file], plain)

            return _trimming(runner_on(stage, open_graph))

        if bf16 and not exact.has_passed:
            try:
                return proven(rounded, bf16=True), "bf16"
            except GraphError as error:
                _logger.debug("Not in bf16: %s", error)
        return proven(exact, bf16=False), "fp32"


class Bf16Backend(CpuBackend):
    """The products' inputs are in bf16, where the processor has it and no choice of units or words follows."""

    _may_round = True

    @classmethod
    def why_auto_skips(cls, loading: Loading) -> str | None:
        if not any(is_heavy(stage, loading.contents) and not stage.feeds_a_choice for stage in loading.stages):
            return "no stage would gain from bf16"
        processor = this_processor()
        if not processor or not processor.has_bf16:
            return "this processor lacks bf16"
        from emg2speech.runtime.backends import kernels

        return kernels.NOT_COMPILED if kernels.would_wait(loading, processor) else None


def this_processor() -> "Processor | None":
    from emg2speech_engines.fused import processor

    return processor.host()


def is_hifigan(stage: Stage) -> bool:
    """Of the vocoders that have a graph, the light one alone needs every bit."""
    return stage.accelerated and stage.output == "audio" and stage.portable.allows_fp16


def is_heavy(stage: Stage, contents: Contents) -> bool:
    if not stage.accelerated or not stage.portable.allows_fp16:
        return False
    return is_hifigan(stage) or sum(map(len, needed_by(stage.portable.file, contents).values())) > _HEAVY_BYTES


def _trimming(runner: Runner) -> Runner:
    """The kernels hold less than ONNX Runtime for each frame, so blocks can be longer, and spend less on context."""
    if not isinstance(runner, WindowedRunner):
        return runner
    return replace(runner, trims=True, block_frames=2 * runner.block_frames)
