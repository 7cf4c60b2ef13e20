"""Kaldi's two decoders: one has a limit on its work but finds one sentence, and the other finds many."""

import math
import re
from dataclasses import dataclass

import kaldi_decoder
import kaldifst

from emg2speech.arrays import Float32
from emg2speech.bundles import WidePass
from emg2speech.runtime.words.graphs import Fst

_LATTICE_BEAM = 6.0
_PRUNING_FRAMES = 250  # Pruning on the way saves only memory, so a short phrase is spared it.
_COSTS_ADDED = [[1, 1], [0, 0]]  # A lattice's weight is the graph's cost and the frames' cost.
# Of `from to column word cost,0`: the column, and the zero.
_ALL_BUT_WORDS = re.compile(r" \d+(?= \d+ [^ \n]*,)|,.*")


@dataclass(frozen=True)
class Found:
    labels: tuple[int, ...]  # Of its words.
    cost: float


def best_sentence(graph: Fst, scores: Float32, limits: WidePass) -> list[Found]:
    """Empty if the frames end inside every sentence that was still in the beam."""
    options = kaldi_decoder.FasterDecoderOptions(beam=limits.margin, max_active=limits.most_states)
    decoder = kaldi_decoder.FasterDecoder(graph, options)
    decodable = kaldi_decoder.DecodableCtc(scores)
    decoder.decode(decodable)
    if not decoder.reached_final():
        return []
    _, _, labels, weight = kaldifst.get_linear_symbol_sequence(decoder.get_best_path()[1])
    return [Found(tuple(labels), weight.value1 + weight.value2)]


def many_sentences(graph: Fst, scores: Float32, *, margin: float, count: int) -> list[Found]:
    """Its time about doubles with each unit of `margin`, until it follows the whole graph."""
    config = kaldi_decoder.LatticeSimpleDecoderConfig(
        beam=margin, lattice_beam=_LATTICE_BEAM, prune_interval=_PRUNING_FRAMES
    )
    decoder = kaldi_decoder.LatticeSimpleDecoder(graph, config)
    decodable = kaldi_decoder.DecodableCtc(scores)
    decoder.decode(decodable)
    if not math.isfinite(decoder.final_relative_cost()):
        return []
    lattice = _of_words(decoder.get_raw_lattice()[1])
    # Many paths are one sentence, differently timed. A deterministic acceptor has each sentence once.
    kaldifst.rmepsilon(lattice)
    lattice = kaldifst.determinize(lattice, weight=str(_LATTICE_BEAM))
    paths = kaldifst.convert_nbest_to_vector(kaldifst.shortest_path(lattice, count))
    sequences = map(kaldifst.get_linear_symbol_sequence, paths)
    return [Found(tuple(labels), weight.value) for _, _, labels, weight in sequences]


def _of_words(lattice: Fst) -> Fst:
    """With only its words as labels, and one cost on each arc. kaldifst changes a weight's type only through text."""
    kaldifst.scale_lattice(_COSTS_ADDED, lattice)
    lines = _ALL_BUT_WORDS.sub("", lattice.to_str(show_weight_one=True, fst_field_separator=" "))
    return kaldifst.compile(lines, acceptor=True)
