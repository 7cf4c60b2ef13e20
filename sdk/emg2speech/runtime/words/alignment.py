"""Where the phones of a known sentence lie. Training finds its targets so, and a transcript its times."""

from collections.abc import Sequence
from dataclasses import dataclass

import kaldi_decoder
import numpy as np

from emg2speech.arrays import Float32, Indices
from emg2speech.bundles import SILENCE, Head
from emg2speech.runtime.words.graphs import Spelling, sentence_graph, topology

_NO_PRUNING = 1e9


@dataclass(frozen=True)
class Alignment:
    columns: Indices  # Of the scores, one for each frame.
    spans: list[tuple[int, int]]  # Each word's first frame, and the one after its last.


class Aligner:
    def __init__(self, head: Head) -> None:
        self._head = head
        self._topology = topology(head)
        self._quiet = [*head.columns_of(SILENCE), *([] if head.states else [len(head.symbols)])]

    def __call__(self, scores: Float32, words: Sequence[Sequence[Spelling]]) -> Alignment | None:
        """`words` has each word's ways to be said. None if the frames are too few for them."""
        graph = sentence_graph(self._head, self._topology, words)
        decoder = kaldi_decoder.FasterDecoder(graph, kaldi_decoder.FasterDecoderOptions(beam=_NO_PRUNING))
        decodable = kaldi_decoder.DecodableCtc(scores)
        decoder.decode(decodable)
        if not decoder.reached_final():
            return None
        # The path's states are numbered in order, and each line is `from to input output weight`.
        lines = map(str.split, decoder.get_best_path()[1].to_str().splitlines())
        labels = np.array([cells[2:4] for cells in lines if len(cells) > 3], np.int64).reshape(-1, 2)
        takes_a_frame = labels[:, 0] > 0
        columns = labels[takes_a_frame, 0] - 1
        starts: Indices = (np.cumsum(takes_a_frame) - takes_a_frame)[labels[:, 1] > 0]
        if self._head.paired:  # A word's label comes with the second half of the phone before it.
            first_halves = np.flatnonzero(columns // self._head.neighbours % 2 == 0)
            starts = first_halves[np.searchsorted(first_halves, starts)]
        sounding = np.flatnonzero(~np.isin(columns, self._quiet))
        limits = np.append(starts, len(columns))[1:]
        ends = sounding[np.searchsorted(sounding, limits) - 1] + 1
        return Alignment(columns, list(zip(starts.tolist(), ends.tolist(), strict=True)))
