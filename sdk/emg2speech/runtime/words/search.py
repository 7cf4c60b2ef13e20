"""From phone scores to the likeliest sentences, and how sure they are."""

import difflib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import kaldifst
import numpy as np

from emg2speech.arrays import Float32
from emg2speech.bundles import Confidence, Head, Lexicon
from emg2speech.errors import BundleError
from emg2speech.runtime.words.alignment import Aligner
from emg2speech.runtime.words.decoding import best_sentence, many_sentences
from emg2speech.runtime.words.graphs import read_pronunciations, search_graph
from emg2speech.runtime.words.ngrams import Ngrams
from emg2speech.runtime.words.rescoring import Rescorer
from emg2speech.runtime.words.transcript import Transcript, Word
from emg2speech_engines.graph import Contents

_SENTENCES = 20
_ALTERNATIVES = 5


@dataclass(frozen=True)
class Sentence:
    words: tuple[str, ...]
    cost: float


@dataclass(frozen=True)
class Evidence:
    agreement: float  # The share of the best sentence's words that the others have too, by their probabilities.
    misfit: float  # How far its frames' scores lie below the best that any phone has, on average.

    def confidence(self, fit: Confidence) -> float:
        logit = fit.bias + fit.agreement * self.agreement + fit.misfit * self.misfit
        return 0.5 + 0.5 * math.tanh(logit / 2)


class Search:
    """It keeps nothing between calls."""

    def __init__(
        self, lexicon: Lexicon, head: Head, folder: Path, *, threads: int = 1, contents: Contents | None = None
    ) -> None:
        self._lexicon = lexicon
        self._aligner = Aligner(head)
        try:
            self._pronunciations = read_pronunciations(folder / lexicon.words)
            if lexicon.graph:
                self._graph = kaldifst.StdConstFst.read(str(folder / lexicon.graph))
            else:
                self._graph = search_graph(head, self._pronunciations, Ngrams.read(folder / lexicon.language_model))
        except (KeyError, OSError, RuntimeError, ValueError) as error:
            raise BundleError(f"The lexicon or its language model cannot be read: {error}.") from error
        if self._graph is None or self._graph.start < 0:
            raise BundleError("The lexicon and its language model allow no sentence. Export the bundle again.")
        self._words = ["", *self._pronunciations]
        self._rescorer = None
        if lexicon.rescoring:
            self._rescorer = Rescorer(
                lexicon.rescoring, folder, self._pronunciations, threads=threads, contents=contents
            )

    def warm_up(self) -> None:
        if self._rescorer:
            self._rescorer.warm_up()

    def transcript(self, scores: Float32, frame_rate_hz: float) -> Transcript:
        sentences = self.sentences(scores)
        if not sentences:
            return Transcript(text="", confidence=0.0, is_confident=False)
        best = sentences[0]
        evidence, spans = self.examine(scores, sentences)
        confidence = evidence.confidence(self._lexicon.confidence)
        return Transcript(
            text=" ".join(best.words),
            confidence=confidence,
            is_confident=confidence >= self._lexicon.min_confidence,
            words=tuple(
                Word(word, start / frame_rate_hz, end / frame_rate_hz)
                for word, (start, end) in zip(best.words, spans, strict=True)
            ),
            alternatives=tuple(" ".join(other.words) for other in sentences[1:] if other.words)[:_ALTERNATIVES],
        )

    def sentences(self, scores: Float32) -> list[Sentence]:
        """Best first. Empty if the frames end inside every sentence that was still in the beam."""
        if not len(scores):
            return []
        lexicon = self._lexicon
        scaled = scores * np.float32(math.log(10) / lexicon.weight)
        count = lexicon.rescoring.sentences if lexicon.rescoring else _SENTENCES
        found = many_sentences(self._graph, scaled, margin=lexicon.margin, count=count)
        if lexicon.wide_pass:
            found += best_sentence(self._graph, scaled, lexicon.wide_pass)
        costs: dict[tuple[str, ...], float] = {}
        for each in sorted(found, key=lambda each: each.cost):
            costs.setdefault(tuple(self._words[label] for label in each.labels), each.cost)
        if self._rescorer:
            costs = self._rescorer(costs)
        return [Sentence(words, costs[words]) for words in sorted(costs, key=costs.__getitem__)[:_SENTENCES]]

    def examine(self, scores: Float32, sentences: Sequence[Sentence]) -> tuple[Evidence, list[tuple[int, int]]]:
        """With the frames of each word of the best sentence."""
        best = sentences[0]
        alignment = self._aligner(scores, [self._pronunciations[word] for word in best.words])
        if alignment is None:
            raise BundleError("The search's graph was not made from its lexicon. Export the bundle again.")
        shortfall = scores.max(axis=1) - scores[np.arange(len(scores)), alignment.columns]
        # Rest before and after the words fits any sentence, so it must not water the measure down.
        spoken_frames = sum(end - start for start, end in alignment.spans) or len(scores)
        odds = np.exp([best.cost - other.cost for other in sentences])
        shares = [difflib.SequenceMatcher(None, best.words, other.words, False).ratio() for other in sentences]
        evidence = Evidence(float(np.average(shares, weights=odds)), float(shortfall.sum() / spoken_frames))
        return evidence, alignment.spans
