"""`manifest.json`: all that the SDK knows about a model. docs/bundle-format.md describes it."""

import hashlib
from collections.abc import Iterator
from datetime import date
from typing import Annotated

import msgspec

from emg2speech.bundles.heads import Head
from emg2speech.bundles.stages import Stage
from emg2speech.bundles.variants import FileName, HostVariant, Portable
from emg2speech.preprocessing import InputSpec, Preprocessing
from emg2speech.storage import Count, Schema

FORMAT_VERSION = 3  # Each format so far only adds to the last, so one schema reads them all.
MANIFEST = "manifest.json"
LONGEST_LABEL = 200
Label = Annotated[str, msgspec.Meta(max_length=LONGEST_LABEL)]
# A search drops a path that is this far behind the best, in the language model's natural logarithms.
Margin = Annotated[float, msgspec.Meta(ge=1, le=1000)]


class Voice(Schema, frozen=True, kw_only=True):
    """What says the words. Their sounds go through any `model`, and then through any `stages`."""

    name: str
    model: FileName | None = "voice.onnx"  # With the inputs of a voice in Piper's format.
    settings: FileName | None = "voice.json"  # The model's.
    sounds: FileName = "sounds.txt"  # A line is a word, a tab, and the voice's symbols for it.
    stages: tuple[Stage, ...] = ()
    check: FileName | None = None  # For the stages, like the manifest's own.

    def __post_init__(self) -> None:
        if bool(self.model) != bool(self.settings) or bool(self.stages) != bool(self.check):
            raise ValueError("a voice's model goes with its settings, and its stages with their check")
        if not (self.stages[-1].output == "audio" if self.stages else self.model):
            raise ValueError("a voice must end in audio")

    @property
    def files(self) -> set[str]:
        """But for those that its stages name."""
        return set(filter(None, [self.model, self.settings, self.sounds, self.check]))


class Rescoring(Schema, frozen=True, kw_only=True):
    """A neural language model, which reorders the sentences that the search has found."""

    name: str
    model: FileName = "rescorer.onnx"
    tokens: FileName = "tokens.json"
    weight: Annotated[float, msgspec.Meta(gt=0, le=100)]  # Of its cost, beside the search's own.
    sentences: Annotated[int, msgspec.Meta(ge=2, le=1000)]


class WidePass(Schema, frozen=True, kw_only=True):
    """A search for only the best sentence. Its time does not grow with the vocabulary, so its margin can be wide."""

    margin: Margin
    most_states: Annotated[int, msgspec.Meta(ge=100, le=1_000_000)]  # That it follows at a time.


class Confidence(Schema, frozen=True, kw_only=True):
    """A logistic regression of the share of words that are right. The defaults are for bundles that state none."""

    bias: float = -10.1
    agreement: float = 14.4
    misfit: float = -2.4


class Lexicon(Schema, frozen=True, kw_only=True):
    """What turns the phone head into words."""

    words: FileName  # A line is a word and its phones.
    language_model: FileName
    weight: Annotated[float, msgspec.Meta(gt=0, le=100)] = 1.5  # Of the model's log10 probability.
    beam: int = 50  # Format 2 states it, and nothing reads it.
    graph: FileName | None = None  # HLG, as OpenFst's. Without it, it is made from the two files on loading.
    margin: Margin = 25.0  # Of the search for many sentences.
    wide_pass: WidePass | None = None
    rescoring: Rescoring | None = None
    confidence: Confidence = Confidence()
    min_confidence: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0  # Below it, nothing is spoken.
    voice: Voice | None = None

    @property
    def files(self) -> set[str]:
        spoken = self.voice.files if self.voice else ()
        rescoring = (self.rescoring.model, self.rescoring.tokens) if self.rescoring else ()
        return {self.words, self.language_model, *filter(None, [self.graph]), *spoken, *rescoring}


class Clusters(Schema, frozen=True, kw_only=True):
    """Where units come from: a layer of a speech model, listening to a Piper voice."""

    # The model whose features are clustered: a name on the Hugging Face Hub, or a folder.
    speech_model: str = "facebook/hubert-base-ls960"
    layer: Count = 6  # Which of its layers gives the features.
    voice: str = "en_US-ljspeech-medium"  # The Piper voice that says each text to it.
    count: Annotated[int, msgspec.Meta(ge=2, le=2000)] = 100  # How many clusters, and so how many units.


class Manifest(Schema, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    label: Label | None = None  # Who and what it is for.
    created: date | None = None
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
        if self.voice and outputs[-1] == "audio":
            raise ValueError("a bundle speaks with a voice or with a vocoder, and not with both")
        if not self.stages[0].find(Portable):
            raise ValueError("the first stage must have a graph")
        stages = (*self.graph_stages(), *self.voice_stages)
        named = {v.file for stage in stages for v in stage.variants if not isinstance(v, HostVariant)}
        named |= self.lexicon.files if self.lexicon else set()
        unlisted = (named | {self.check}) - self.sha256.keys()
        if unlisted:
            raise ValueError(f"{min(unlisted)} has no hash")

    @property
    def voice(self) -> Voice | None:
        return self.lexicon.voice if self.lexicon else None

    @property
    def voice_stages(self) -> tuple[Stage, ...]:
        return self.voice.stages if self.voice else ()

    @property
    def speaks(self) -> bool:
        return bool(self.voice) or self.stages[-1].output == "audio"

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
