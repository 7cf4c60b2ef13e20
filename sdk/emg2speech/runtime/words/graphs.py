"""The transducers that a search walks: H from frames to phones, L from phones to words, and G over words.

A label is an index plus one, since 0 is the empty label. Weights are negative natural logarithms.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import kaldifst

from emg2speech.bundles import SILENCE, Head
from emg2speech.runtime.words.ngrams import END, NEVER, START, Gram, Ngrams

Fst = Any
Spelling = tuple[str, ...]
Pronunciations = Mapping[str, Sequence[Spelling]]
_PAUSE_COST = 2.0  # Of a silence between two words. No phone cost may take it below 0.


def read_pronunciations(path: Path) -> dict[str, list[Spelling]]:
    """A bundle's lexicon: a word and its phones on each line."""
    found: dict[str, list[Spelling]] = {}
    for word, *spelling in filter(None, map(str.split, path.read_text("utf-8").splitlines())):
        found.setdefault(word, []).append(tuple(spelling))
    return found


def search_graph(
    head: Head, pronunciations: Pronunciations, model: Ngrams, *, word_cost: float = 0, phone_cost: float = 0
) -> Fst:
    """HLG. Its output labels follow the order of `pronunciations`. Each word and each phone pays its cost."""
    graph, marks = phones_to_words(head, pronunciations, model, word_cost)
    return kaldifst.StdConstFst(kaldifst.compose(topology(head, marks, phone_cost), graph))


def phones_to_words(head: Head, pronunciations: Pronunciations, model: Ngrams, word_cost: float) -> tuple[Fst, int]:
    """LG, and how many marks it reads. Being deterministic, it charges for a word as early as its phones allow."""
    labels = {word: label for label, word in enumerate(pronunciations, 1)}
    lexicon, marks = _lexicon(head, pronunciations)
    graph = kaldifst.compose(lexicon, compiled(_grammar(model, labels, word_cost), "ilabel"))
    kaldifst.determinize_star(graph, use_log=False)
    kaldifst.minimize_encoded(graph)
    kaldifst.arcsort(graph, "ilabel")
    return graph, marks


def sentence_graph(head: Head, frames_to_phones: Fst, words: Sequence[Sequence[Spelling]]) -> Fst:
    """One sentence, said in any of its ways. Each word's first frame has an output label."""
    labels = _phone_labels(head)
    fresh = count(len(words) + 1)
    lines = [f"{place} {place} {labels[SILENCE]} 0 {_pause_cost(head)}" for place in range(len(words) + 1)]
    for place, spellings in enumerate(words):
        for spelling in spellings:
            lines += _chain(place, place + 1, [labels[phone] for phone in spelling], 1, fresh)
    return kaldifst.compose(frames_to_phones, compiled([*lines, str(len(words))], "ilabel"))


def topology(head: Head, marks: int = 0, phone_cost: float = 0) -> Fst:
    """H. It also gives, for no frame, each of so many marks that follow the phones among the labels."""
    phones = len(head.symbols)
    if head.paired:
        lines = list(_pairs(head, phone_cost))
        between_phones = range(phones)
    elif head.states:
        lines = ["0", *_hmm(head, phone_cost)]
        between_phones = range(1)
    else:
        between_phones = range(phones + 1)
        lines = [*_ctc(phones), *map(str, between_phones)]
    lines += [f"{state} {state} 0 {phones + 1 + mark}" for state in between_phones for mark in range(marks)]
    return compiled(lines, "olabel")


def compiled(lines: Iterable[str], sorted_by: str) -> Fst:
    """A line is `from to input output [weight]`, or a final `state [weight]`. The first names the start."""
    graph = kaldifst.compile("\n".join(lines))
    kaldifst.arcsort(graph, sorted_by)
    return graph


def _ctc(phones: int) -> Iterator[str]:
    """The state is the last frame's phone, so a phone that is held is one phone."""
    for state in range(phones + 1):
        yield f"{state} 0 {phones + 1} 0"
        yield from (f"{state} {phone} {phone} {0 if phone == state else phone}" for phone in range(1, phones + 1))


def _hmm(head: Head, phone_cost: float) -> Iterator[str]:
    for label, phone in enumerate(head.symbols, 1):
        states = [column + 1 for column in head.columns_of(phone)]
        yield f"0 {states[0]} {states[0]} {label} {phone_cost}"
        yield from (f"{state} {state} {state} 0" for state in states)
        yield from (f"{state} {following} {following} 0" for state, following in pairwise(states))
        yield f"{states[-1]} 0 0 0"


def _pairs(head: Head, phone_cost: float) -> Iterator[str]:
    """The state is the last phone, whose second half is still to come. So the next phone is read before that half."""
    silence = head.symbols.index(SILENCE)
    phones = range(len(head.symbols))
    columns = [head.columns_of(symbol) for symbol in head.symbols]
    fresh = count(len(phones))

    yield f"{silence}"
    for last in phones:
        second_halves = columns[last][len(phones) :]  # Silence has none.
        for phone in phones:
            halves = [*second_halves[phone : phone + 1], columns[phone][last]]
            states = [next(fresh) for _ in halves]
            yield f"{last} {states[0]} {halves[0] + 1} {phone + 1} {phone_cost}"
            yield from (f"{state} {state} {column + 1} 0" for state, column in zip(states, halves, strict=True))
            if second_halves:
                yield f"{states[0]} {states[1]} {halves[1] + 1} 0"
            yield f"{states[-1]} {phone} 0 0"
        if second_halves:
            end = next(fresh)
            yield from (f"{state} {end} {second_halves[silence] + 1} 0" for state in (last, end))
            yield f"{end}"


def _lexicon(head: Head, pronunciations: Pronunciations) -> tuple[Fst, int]:
    """L, and how many marks it reads. Mark 0 is G's back-off, and the others tell apart words that sound alike."""
    labels = _phone_labels(head)
    first_mark = len(labels) + 1
    spellings = Counter(spelling for each in pronunciations.values() for spelling in each)
    beginnings = {spelling[:size] for spelling in spellings for size in range(len(spelling))}
    used = Counter[Spelling]()
    fresh = count(1)
    lines = [f"0 0 {labels[SILENCE]} 0 {_pause_cost(head)}", f"0 0 {first_mark} {len(pronunciations) + 1}", "0"]
    for word, each in enumerate(pronunciations.values(), 1):
        for spelling in each:
            path = [labels[phone] for phone in spelling]
            if spellings[spelling] > 1 or spelling in beginnings:
                used[spelling] += 1
                path.append(first_mark + used[spelling])
            lines += _chain(0, 0, path, word, fresh)
    return compiled(lines, "olabel"), max(used.values(), default=0) + 1


def _grammar(model: Ngrams, labels: Mapping[str, int], word_cost: float) -> Iterator[str]:
    """G. A state is a history."""
    grams = {
        gram: probability
        for gram, probability in model.probabilities.items()
        if probability > NEVER and (gram[-1] in labels or gram[-1] == END)
    }
    histories = dict.fromkeys([(START,), (), *(gram[:-1] for gram in grams)])
    states = {history: state for state, history in enumerate(histories)}

    def arrival(history: Gram, probability: float) -> tuple[int, float]:
        """At the longest end of a history that has n-grams, paying for the back-offs on the way."""
        while history not in states:
            probability += model.backoffs.get(history, 0.0)
            history = history[1:]
        return states[history], -math.log(10) * probability

    yield "0 Infinity"  # It names the start.
    for history, state in states.items():
        backoff = model.backoffs.get(history, 0.0)
        if history and backoff > NEVER:
            target, cost = arrival(history[1:], backoff)
            yield f"{state} {target} {len(labels) + 1} 0 {cost:.3f}"
    for gram, probability in grams.items():
        if gram[-1] == END:
            yield f"{states[gram[:-1]]} {-math.log(10) * probability:.3f}"
        else:
            target, cost = arrival(gram, probability)
            yield f"{states[gram[:-1]]} {target} {labels[gram[-1]]} {labels[gram[-1]]} {cost + word_cost:.3f}"


def _chain(start: int, end: int, inputs: Sequence[int], output: int, fresh: Iterator[int]) -> Iterator[str]:
    states = [start, *(next(fresh) for _ in inputs[1:]), end]
    for place, label in enumerate(inputs):
        yield f"{states[place]} {states[place + 1]} {label} {0 if place else output}"


def _pause_cost(head: Head) -> float:
    """A CTC model says itself where the silences are."""
    return _PAUSE_COST if head.states else 0.0


def _phone_labels(head: Head) -> dict[str, int]:
    return {phone: label for label, phone in enumerate(head.symbols, 1)}
