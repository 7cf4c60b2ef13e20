"""From a word model and a few sentences of a new day, to a bundle for that day."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from emg2speech.bundles import MANIFEST, Bundle
from emg2speech.preprocessing import Feed
from emg2speech.runtime import Search
from emg2speech_export import torch_graph
from emg2speech_export.bundling.assembly import Writable, write_bundle
from emg2speech_export.bundling.word_encoder import CHECKPOINT
from emg2speech_export.checkpoints.own import CtcCheckpoint
from emg2speech_export.language.dictionaries import spelled_with
from emg2speech_export.language.estimation import general
from emg2speech_export.language.language import Inherited, write_search
from emg2speech_export.language.options import is_chosen, language_from
from emg2speech_training import trainer
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.errors import CorpusError, TrainingError
from emg2speech_training.evaluation.recognition import count_errors
from emg2speech_training.loop.task import held_out_sentences
from emg2speech_training.recipes import WordRecipe
from emg2speech_training.words.targets import dictionary_for, plain_words
from emg2speech_training.words.task import word_checkpoint

_LEAST_SENTENCES = 5


@dataclass(frozen=True)
class Outcome:
    errors_before: int
    errors_after: int
    words: int
    rows: int
    vocabulary: int

    @property
    def keeps_old(self) -> bool:
        return self.errors_before < self.errors_after

    def __str__(self) -> str:
        verdict = "The old model is better, so it is kept." if self.keeps_old else "The new model is used."
        return (
            f"Word errors on {self.rows} held-out rows ({self.words} words, from a vocabulary of {self.vocabulary}): "
            f"{self.errors_before / self.words:.1%} before, {self.errors_after / self.words:.1%} after. {verdict}"
        )


def calibrate(
    source: Path, corpus: Corpus, out: Path, recipe: WordRecipe, options: dict[str, Any], log: Callable[[str], None]
) -> Outcome:
    """`source` is a bundle, a run's folder or a checkpoint. A bundle keeps its language unless `options` name one."""
    initial, language = _opened(source, options)
    old = word_checkpoint(initial)
    corpus = _with_validation_rows(corpus, recipe)
    with TemporaryDirectory() as scratch:
        trainer.fit(corpus, recipe, Path(scratch), initial=initial, log=log)
        # The best epoch is best on the held-out rows, so they could not judge it fairly.
        new = word_checkpoint(Path(scratch) / "last.pt")
        old = replace(old, input=new.input)  # Whichever is used takes today's recordings as usual.
        outcome = _compared(old, new, corpus, Path(scratch))
    write_bundle(old if outcome.keeps_old else new, None, out, vocabulary=language, log=log)
    return outcome


def _opened(source: Path, options: dict[str, Any]) -> tuple[Path, Writable | None]:
    language: Writable | None = language_from(options, is_word_model=True)
    if not (source / MANIFEST).exists():
        return source / "best.pt" if source.is_dir() else source, language
    bundle = Bundle.open(source)
    if CHECKPOINT not in bundle.manifest.sha256:
        raise TrainingError(f"{source} is not a word model. For another kind, use: fit --recipe fine-tune --init.")
    return bundle.folder / CHECKPOINT, language if is_chosen(options) else Inherited(bundle)


def _with_validation_rows(corpus: Corpus, recipe: WordRecipe) -> Corpus:
    rows = corpus.training_rows(with_silent=True)
    count = len({row.key for row in rows})
    if count < _LEAST_SENTENCES:
        raise CorpusError(
            f"Calibration needs {_LEAST_SENTENCES} sentences, and {corpus.folder} has {count}. Record more."
        )
    held_out = held_out_sentences(rows, recipe)
    marked = [msgspec.structs.replace(row, split="validation") if row.key in held_out else row for row in rows]
    return replace(corpus, utterances=marked)


def _compared(old: CtcCheckpoint, new: CtcCheckpoint, corpus: Corpus, scratch: Path) -> Outcome:
    """Among the corpus's own words, since the bundle's may not hold the sentences that were read."""
    head = new.heads[0]
    dictionary = dictionary_for(corpus.folders)
    words = {word for row in corpus.utterances for word in plain_words(row.text, dictionary)} & dictionary.keys()
    pronunciations = {word: spelled_with(head.symbols, word, dictionary[word]) for word in sorted(words)}
    search = Search(write_search(scratch, head, pronunciations, general(words)), head, scratch)
    rows = [row for row in corpus.utterances if row.split == "validation"]
    (before, count), (after, _) = (_errors(model, search, corpus, rows) for model in (old, new))
    return Outcome(before, after, count, len(rows), len(words))


def _errors(model: CtcCheckpoint, search: Search, corpus: Corpus, rows: Sequence[Utterance]) -> tuple[int, int]:
    rate_hz = model.input.sample_rate_hz
    counts = []
    for row in rows:
        signal = Feed(corpus.load(row), model.input, model.preprocessing, "the model").filtered().signal
        scores = torch_graph.reference(model.encoder.eval(), model.preprocessing.frames(signal, rate_hz=rate_hz))
        text = search.transcript(scores, model.preprocessing.frame_rate_hz(model.input)).text
        counts.append(count_errors(row.text, text, "en")["wer"])
    return sum(wrong for wrong, _ in counts), sum(length for _, length in counts)
