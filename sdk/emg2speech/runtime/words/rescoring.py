"""Reorder the search's sentences by a neural language model. It gives each a cost, and can write nothing itself."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from emg2speech.arrays import Float32, Float64
from emg2speech.bundles import Rescoring
from emg2speech.errors import BundleError
from emg2speech_engines.graph import OUTPUT, Contents, GraphError
from emg2speech_engines.onnx_runtime import CpuGraph

Words = tuple[str, ...]
_MOST_TOKENS = 600  # Of one call. Its attention costs their square.


class Tokens(msgspec.Struct):
    """A tokenizer splits at spaces before all else, so a table of the lexicon's words can take its place."""

    start: int
    stop: list[int]  # A full stop.
    words: dict[str, tuple[list[int], list[int]]]  # Each as it starts a sentence, and as it follows a space.

    def of(self, words: Words) -> list[int]:
        inner = (token for place, word in enumerate(words) for token in self.words[word][place > 0])
        return [self.start, *inner, *self.stop]


class TokenTree:
    """Sentences that begin alike share those tokens. The model reads the tree as one row, under a mask."""

    def __init__(self) -> None:
        self._edges: dict[tuple[int, int], int] = {}  # From a node and a token to the next node. -1 is the root.
        self._paths: list[list[int]] = []

    def __len__(self) -> int:
        return len(self._edges)

    def add(self, tokens: Iterable[int]) -> None:
        path = [-1]
        for token in tokens:
            path.append(self._edges.setdefault((path[-1], token), len(self._edges)))
        self._paths.append(path[1:])

    def inputs(self) -> dict[str, NDArray[Any]]:
        """The model gives the log-probability of each token after its parent."""
        parents, tokens = np.array(list(self._edges), np.int64).T
        sees = np.eye(len(self), dtype=bool)
        for node, parent in enumerate(parents):
            if parent >= 0:
                sees[node] |= sees[parent]
        return {"tokens": tokens.copy(), "parents": parents.clip(min=0), "sees": sees}

    def costs(self, log_probabilities: Float32) -> Float64:
        """Of each sentence, given its first token."""
        return np.array([-log_probabilities[path[1:]].sum() for path in self._paths], np.float64)


class Rescorer:
    def __init__(
        self, rescoring: Rescoring, folder: Path, words: Iterable[str], *, threads: int, contents: Contents | None
    ) -> None:
        try:
            self._tokens = msgspec.json.decode((folder / rescoring.tokens).read_bytes(), type=Tokens)
        except (OSError, ValueError) as error:
            raise BundleError(f"The rescorer's tokens cannot be read: {error}.") from error
        if not self._tokens.words.keys() >= set(words):
            raise BundleError("The rescorer's tokens were not made from the lexicon. Export the bundle again.")
        self._weight = rescoring.weight
        self._graph = CpuGraph(folder / rescoring.model, threads=threads, contents=contents)

    def __call__(self, costs: Mapping[Words, float]) -> dict[Words, float]:
        """`costs` come best first. Each becomes a mean with the model's, so that they are no surer for being two."""
        tree, read = self._tree(list(costs))
        if len(read) < 2:
            return dict(costs)
        own = tree.costs(self._run(tree))
        weight = self._weight
        return {words: (costs[words] + weight * cost) / (1 + weight) for words, cost in zip(read, own, strict=True)}

    def warm_up(self) -> None:
        self._run(self._tree([()])[0])

    def _tree(self, sentences: Sequence[Words]) -> tuple[TokenTree, list[Words]]:
        """Of as many as fit."""
        tree = TokenTree()
        read = []
        for words in sentences:
            tokens = self._tokens.of(words)
            if len(tree) + len(tokens) > _MOST_TOKENS:
                break
            tree.add(tokens)
            read.append(words)
        return tree, read

    def _run(self, tree: TokenTree) -> Float32:
        try:
            return np.asarray(self._graph.run(tree.inputs())[OUTPUT], np.float32)
        except GraphError as error:
            raise BundleError(f"The rescorer does not run: {error}") from error
