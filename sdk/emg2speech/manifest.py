"""`manifest.json`: all that the SDK knows about a model. docs/bundle-format.md describes it."""

import hashlib
from collections.abc import Iterator
from typing import Annotated, Literal, TypeVar, cast

import msgspec

from emg2speech import mel
from emg2speech.ctc import Head
from emg2speech.preprocessing import InputSpec, Preprocessing
from emg2speech.runners import Runner, StatefulRunner, WholeRunner, WindowedRunner
from emg2speech.schema import Count, Index, Positive, Schema
from emg2speech_engines.graph import FixedShapes, Graph
from emg2speech_engines.tensorrt.ladder import Request
from emg2speech_engines.tensorrt.libraries import FULL, Build

FORMAT_VERSION = 3  # Each format so far only adds to the last, so one schema reads them all.
MANIFEST = "manifest.json"

# One plain name, so that no path can leave the bundle.
FileName = Annotated[str, msgspec.Meta(pattern=r"\A\w[\w.-]*\Z")]
Reach = Annotated[int, msgspec.Meta(ge=0, le=10_000)]  # Two minutes of frames.
# Scores are the heads' log-probabilities. Features mean something only to the next stage.
Output = Literal["scores", "units", "features", "mel", "audio"]


class _Variant(Schema, frozen=True, tag_field="variant"):
    pass


class Portable(_Variant, frozen=True, kw_only=True, tag="portable"):
    """The stage's contract as an fp32 graph of any batch size and length. Other variants derive from it."""

    file: FileName
    allows_fp16: bool = True
    # A graph that feeds on its own output amplifies rounding, so no other engine could pass the check.
    cpu_only: bool = False


class SinglePass(_Variant, frozen=True, kw_only=True, tag="single_pass"):
    """A stateful stage without state or delay, for a short recording given all at once."""

    file: FileName
    max_frames: Count


class Tiled(_Variant, frozen=True, kw_only=True, tag="tiled"):
    """Its convolutions run in a transform domain. A windowed stage takes one block on each CPU core."""

    file: FileName


class TiledBf16(_Variant, frozen=True, kw_only=True, tag="tiled_bf16"):
    """The same by a plain DFT, which takes more products but survives bfloat16."""

    file: FileName


class TensorRt(_Variant, frozen=True, kw_only=True, tag="tensorrt"):
    """An engine for one GPU generation, library version and platform."""

    file: FileName
    frames: Count  # Its longest input.
    build: Build
    # Formats 1 and 2 lack the rest.
    graph: FileName | None = None  # What it was built from.
    sizes: tuple[Count, ...] = ()  # Its fixed lengths. A whole stage has none.
    asked: Request | None = None

    @property
    def request(self) -> Request:
        """What a rebuild must keep to. In formats 1 and 2, the build itself shows what was chosen."""
        return self.asked or Request(
            precision="fp32" if self.build.precision == "fp32" else None,
            plugins=self.build.plugins or self.build.library != FULL,
        )


class GriffinLim(_Variant, frozen=True, kw_only=True, tag="griffin_lim"):
    """The vocoder that needs no weights. It runs on the host."""

    iterations: Annotated[int, msgspec.Meta(ge=0, le=1000)]


class Greedy(_Variant, frozen=True, kw_only=True, tag="greedy"):
    """CTC decoding of the first head, on the host."""

    symbols: Count


class Spread(_Variant, frozen=True, kw_only=True, tag="spread"):
    """Repeats each unit for its duration, on the host."""


class Relabel(_Variant, frozen=True, kw_only=True, tag="relabel"):
    """Gives each unit a decoder's symbol or drops it, and may `collapse` repeats, on the host."""

    symbols: tuple[Index | None, ...]
    collapse: bool


HostStep = GriffinLim | Greedy | Spread | Relabel
Variant = Portable | SinglePass | Tiled | TiledBf16 | TensorRt | HostStep
_Kind = TypeVar("_Kind", bound=_Variant)


class _Stage(Schema, frozen=True, kw_only=True, tag_field="kind"):
    name: FileName
    description: str
    output: Output
    variants: tuple[Variant, ...]
    frame_rate_hz: Positive | None = mel.FRAME_RATE_HZ  # Of its input. Units have none.
    # For reports. Operations are those of matrix products and convolutions, a multiply-add counting as two.
    parameters: int = 0
    operations_per_frame: int = 0

    def __post_init__(self) -> None:
        if bool(self.find(Portable)) == any(isinstance(variant, HostStep) for variant in self.variants):
            raise ValueError(f"the stage {self.name} needs either a portable graph or a host step")
        if self.find(GriffinLim) and not isinstance(self, Windowed):
            raise ValueError("Griffin-Lim is a windowed stage")

    def find(self, kind: type[_Kind]) -> _Kind | None:
        return next((variant for variant in self.variants if isinstance(variant, kind)), None)

    @property
    def accelerated(self) -> bool:
        """Whether an engine other than the plain CPU one may run it."""
        return any(isinstance(variant, Portable) and not variant.cpu_only for variant in self.variants)

    @property
    def engines(self) -> list[TensorRt]:
        return [variant for variant in self.variants if isinstance(variant, TensorRt)]

    @property
    def live(self) -> "Stage":
        """The form of this stage that a stream runs."""
        return cast("Stage", getattr(self, "streaming", None) or self)

    @property
    def delay(self) -> int | None:
        """The most frames by which its output trails its input, or None if it waits for the end."""
        return cast("Stage", self).runner(FixedShapes({})).delay_frames

    @property
    def forms(self) -> list["Stage"]:
        """Itself, and its streaming form if it has one."""
        return [cast("Stage", self), *([self.live] * (self.live is not self))]

    @property
    def portable(self) -> Portable:
        """A host step has none."""
        return next(variant for variant in self.variants if isinstance(variant, Portable))


class Stateful(_Stage, frozen=True, kw_only=True, tag="stateful"):
    """Frames, a mask and state go in. Frames and state come out, `delay_frames` late."""

    delay_frames: Reach
    block_frames: Count
    state_size: Annotated[int, msgspec.Meta(ge=1, le=100_000_000)]

    def runner(self, graph: Graph) -> Runner:
        return StatefulRunner(graph, self.delay_frames, self.state_size, self.block_frames)


class Windowed(_Stage, frozen=True, kw_only=True, tag="windowed"):
    """Each output frame depends on this much input either side, so overlapping blocks are exact."""

    left_frames: Reach
    right_frames: Reach
    block_frames: Count
    # The same model, for live use: it computes no context twice.
    streaming: Stateful | None = None

    def runner(self, graph: Graph) -> Runner:
        return WindowedRunner(graph, self.left_frames, self.right_frames, self.block_frames)


class Whole(_Stage, frozen=True, kw_only=True, tag="whole"):
    """Needs the entire utterance. It has no mask and is never padded."""

    max_frames: Count

    def runner(self, graph: Graph) -> Runner:
        return WholeRunner(graph, self.max_frames, self.frame_rate_hz)


Stage = Stateful | Windowed | Whole


class Lexicon(Schema, frozen=True, kw_only=True):
    """What turns the phone head into words."""

    words: FileName  # A line is a word and its phones.
    language_model: FileName
    weight: Annotated[float, msgspec.Meta(ge=0, le=100)] = 1.5  # Of the model's log10 probability.
    beam: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 50


class Clusters(Schema, frozen=True, kw_only=True):
    """Where units come from: a layer of a speech model, listening to a Piper voice."""

    speech_model: str = "facebook/hubert-base-ls960"
    layer: Count = 6
    voice: str = "en_US-ljspeech-medium"
    count: Annotated[int, msgspec.Meta(ge=2, le=2000)] = 100


class Manifest(Schema, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    input: InputSpec
    preprocessing: Preprocessing
    stages: tuple[Stage, ...]
    # A synthetic `input` for the first stage, and PyTorch's output of each stage under its name.
    check: FileName
    heads: tuple[Head, ...] = ()  # If the first stage gives scores.
    lexicon: Lexicon | None = None
    # For evaluation. The check file has their `centres`. None for the published clusters.
    clusters: Clusters | None = None
    sha256: dict[FileName, str]

    def __post_init__(self) -> None:
        self.preprocessing.check(self.input)
        outputs = [stage.output for stage in self.stages]
        if outputs[-2:] != ["mel", "audio"] and outputs not in (["scores"], ["scores", "units"]):
            raise ValueError("the last two stages must give mel and then audio, unless it ends in scores or units")
        if (outputs[0] == "scores") != bool(self.heads):
            raise ValueError("scores and heads go together")
        if self.lexicon and all(head.name != "phones" for head in self.heads):
            raise ValueError("a lexicon needs a phone head")
        if not self.stages[0].find(Portable):
            raise ValueError("the first stage must have a graph")
        named = {v.file for stage in self.graph_stages() for v in stage.variants if not isinstance(v, HostStep)}
        named |= {self.lexicon.words, self.lexicon.language_model} if self.lexicon else set()
        if unlisted := (named | {self.check}) - self.sha256.keys():
            raise ValueError(f"{min(unlisted)} has no hash")

    def graph_stages(self) -> Iterator[Stage]:
        """Every stage that has a graph, and the streaming form of each that has one."""
        return (form for stage in self.stages for form in stage.forms if form.find(Portable))

    @property
    def engine_files(self) -> set[str]:
        return {engine.file for stage in self.graph_stages() for engine in stage.engines}

    @property
    def model_digest(self) -> str:
        """Covers every file but the engines, which derive from the others."""
        engines = self.engine_files
        sources = sorted(item for item in self.sha256.items() if item[0] not in engines)
        return hashlib.sha256(str(sources).encode()).hexdigest()

    def title(self, stage: Stage) -> str:
        """A streaming form has its stage's name."""
        return stage.name if stage in self.stages else f"streaming {stage.name}"
