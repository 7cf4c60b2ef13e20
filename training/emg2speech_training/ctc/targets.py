"""What a CTC encoder learns to write for each row: units and phones, or pieces of text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import torch

from emg2speech.arrays import Indices
from emg2speech.bundles import Clusters, Head, numbered
from emg2speech_export.checkpoints.kmeans import FROM_FILE, has_published_units, read_centres
from emg2speech_export.checkpoints.own import CtcCheckpoint
from emg2speech_export.language.dictionaries import PHONES
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.ctc.pieces import Pieces
from emg2speech_training.ctc.speech_units import Speech
from emg2speech_training.ctc.spelling import phones_of
from emg2speech_training.errors import TrainingError
from emg2speech_training.recipes import CtcRecipe

_PUBLISHED_UNITS = 100


@dataclass(frozen=True, kw_only=True)
class Targets:
    """What a checkpoint stores of them, and what gives each row's labels."""

    heads: tuple[Head, ...]
    label: Callable[[Utterance], dict[str, Indices]]
    clusters: Clusters | None = None
    extras: dict[str, torch.Tensor] = field(default_factory=dict)


def unit_targets(
    corpus: Corpus, texts: Sequence[str], recipe: CtcRecipe, start: CtcCheckpoint | None, cache: Path
) -> Targets:
    """`start` is the model that training goes on from, if any."""
    if corpus.units:
        if start and not has_published_units(start):
            raise TrainingError("The checkpoint has clusters of its own, but the corpus has the published units.")
        clusters = None
        extras = dict[str, torch.Tensor]()
    else:
        clusters, extras = _clusters(texts, recipe, start, cache)
    count = clusters.count if clusters else _PUBLISHED_UNITS
    if start and len(start.heads[0].symbols) != count:
        raise TrainingError(f"The checkpoint has {len(start.heads[0].symbols)} units, but the targets have {count}.")
    speech = clusters and Speech(clusters, cache)

    def label(row: Utterance) -> dict[str, Indices]:
        units = speech.units(row.text, extras["centres"].numpy())[0] if speech else corpus.units[row.emg]
        return {"units": units, "phones": phones_of(row.text, corpus.rig.language)}

    heads = (Head(name="units", symbols=numbered(count)), Head(name="phones", symbols=PHONES))
    return Targets(heads=heads, label=label, clusters=clusters, extras=extras)


def text_targets(texts: Sequence[str], recipe: CtcRecipe, start: CtcCheckpoint | None) -> Targets:
    pieces = Pieces(start.extras["tokenizer"].numpy().tobytes()) if start else Pieces.learn(texts, recipe.pieces)
    return Targets(
        heads=(Head(name="text", symbols=pieces.symbols),),
        label=lambda row: {"text": pieces(row.text)},
        extras={"tokenizer": torch.frombuffer(bytearray(pieces.model), dtype=torch.uint8)},
    )


def _clusters(
    texts: Sequence[str], recipe: CtcRecipe, start: CtcCheckpoint | None, cache: Path
) -> tuple[Clusters, dict[str, torch.Tensor]]:
    """For a corpus that has only text."""
    if start and start.clusters:
        if recipe.kmeans and not has_published_units(start):
            raise TrainingError("The checkpoint has clusters of its own. Remove the recipe's kmeans.")
        return start.clusters, start.extras
    speech = Speech(recipe.clusters, cache)
    if recipe.kmeans:
        centres = read_centres(Path(recipe.kmeans).expanduser())
        speech.require_fit(centres, texts, recipe.kmeans)
        clusters = msgspec.structs.replace(recipe.clusters, count=len(centres))
        return clusters, {"centres": torch.from_numpy(centres), FROM_FILE: torch.tensor(True)}
    if start:
        raise TrainingError(
            "The checkpoint has the published units, and the corpus has only text. "
            "Set the recipe's kmeans to textlesslib's k-means file, which turns speech into those units."
        )
    return recipe.clusters, {"centres": torch.from_numpy(speech.centres(texts))}
