"""N-gram models for a vocabulary: general English, the same leaning towards a text, or a closed list of phrases."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise

import numpy as np

from emg2speech.runtime import END, NEVER, START, Gram, Ngrams
from emg2speech_export.language.sphinx import trigram
from emg2speech_export.language.tuning import tuning_for

MOST_NGRAMS = 400_000  # Each costs about 150 bytes of graph.
_RAREST = 1e-8
_TEXT_SHARE = 0.5  # The most that a text takes of the probability after any history.
_LEAST_LEFT = 1e-4  # For backing off. The stored probabilities are rounded, and may add up to more than 1.


def common_words() -> list[str]:
    """Those of the general model."""
    return [word for word in trigram()[0] if word not in (START, END)]


def general(vocabulary: Collection[str], *, flattening: float | None = None) -> Ngrams:
    """English, given that every word is in the vocabulary. A word that it lacks counts as a middling one.

    Whoever lists a rare word means to use it. So each word's odds are divided by its frequency, to the power of
    `flattening`, after every history. By default, that is higher for a shorter list.
    """
    if flattening is None:
        flattening = tuning_for(len(vocabulary)).flattening
    names, levels = trigram()
    is_kept = np.array([name in vocabulary or name in (START, END) for name in names])
    pair_keys = levels[1].words @ [1, len(names)]  # The trie's order makes these rise.
    singles = levels[0].probabilities
    boosts = np.maximum(singles, _RAREST) ** -flattening
    # A sentence ends as often as before.
    is_word = is_kept & ~np.isin(names, [START, END])
    if is_word.any():
        boosts[~is_word] = np.average(boosts[is_word], weights=singles[is_word])
    singles = singles * boosts
    rare = float(np.median(singles[is_kept]))
    missing = sorted(set(vocabulary) - set(names))
    totals = np.array([singles[is_kept].sum() + rare * len(missing)])  # Of the kept words, after each history.
    probabilities = dict.fromkeys(((word,) for word in missing), rare / totals[0])
    probabilities |= {(names[index],): singles[index] / totals[0] for index in np.flatnonzero(is_kept)}
    frequencies = singles / totals[0]  # Of each history.
    frequencies[names.index(START)] = frequencies[names.index(END)]
    candidates = []
    for above, level in pairwise(levels):
        kept = np.flatnonzero(is_kept[level.words].all(axis=1))
        words = level.words[kept]
        histories = words[:, 0]
        if words.shape[1] == 3:
            histories = np.searchsorted(pair_keys, words[:, :2] @ [1, len(names)]).clip(max=len(pair_keys) - 1)
        own = level.probabilities[kept] * boosts[words[:, -1]]
        lower = above.probabilities[level.shorter[kept]] * boosts[words[:, -1]]
        backed_off = totals[above.shorter] - np.bincount(histories, lower, len(above.words))
        totals = np.bincount(histories, own, len(above.words)) + above.backoffs * backed_off.clip(min=1e-12)
        # Seymore and Rosenfeld's weighted difference: how often an n-gram comes, times what it adds to backing off.
        frequency = frequencies[histories] * own / totals[histories]
        worth = frequency * np.abs(np.log(own / (above.backoffs[histories] * lower)))
        candidates.append((words, own / totals[histories], worth))
        frequencies = np.zeros(len(level.words))
        frequencies[kept] = frequency
    worths = np.sort(np.concatenate([worth for *_, worth in candidates]))
    least = worths[-MOST_NGRAMS] if len(worths) > MOST_NGRAMS else 0
    for words, scaled, worth in candidates:
        grams = (tuple(map(names.__getitem__, gram)) for gram in words[worth >= least].tolist())
        probabilities |= zip(grams, scaled[worth >= least].tolist(), strict=True)
    return _with_backoffs({gram: p for gram, p in probabilities.items() if len(gram) < 3 or gram[:2] in probabilities})


def adapted(model: Ngrams, sentences: Iterable[Sequence[str]]) -> Ngrams:
    """Mixed with a text's own counts, the more after a history the surer the text is of it, as Witten and Bell's."""
    known = {*model.words, START, END}
    order = max(model.order, 3)
    counts = _counts(gram for gram in _grams(sentences, order) if known.issuperset(gram))
    shares = {history: _TEXT_SHARE * after.total() / (after.total() + len(after)) for history, after in counts.items()}
    seen = ((*history, word) for history, after in counts.items() for word in after)
    mixed: dict[Gram, float] = {}
    for gram in dict.fromkeys([*model.probabilities, *seen]):
        history = gram[:-1]
        mixed[gram] = (1 - shares.get(history, 0)) * 10 ** model.probability(gram)
        if history in counts:
            mixed[gram] += shares[history] * counts[history][gram[-1]] / counts[history].total()
    return _with_backoffs(mixed)


def closed(phrases: Iterable[Sequence[str]]) -> Ngrams:
    """Only these, or nothing at all, and each as often as it is listed. A history is all of a phrase so far."""
    marked = [(START, *phrase, END) for phrase in [*phrases, ()]]
    counts = _counts(phrase[: end + 1] for phrase in marked for end in range(1, len(phrase)))
    probabilities: dict[Gram, float] = {(word,): NEVER for phrase in marked for word in phrase}
    for history, after in counts.items():
        probabilities |= {(*history, word): math.log10(count / after.total()) for word, count in after.items()}
    return Ngrams(probabilities, dict.fromkeys(counts, NEVER))


def _grams(sentences: Iterable[Sequence[str]], order: int) -> Iterable[Gram]:
    for sentence in sentences:
        marked = (START, *sentence, END)
        for end in range(2, len(marked) + 1):
            yield from (marked[start:end] for start in range(max(0, end - order), end))


def _counts(grams: Iterable[Gram]) -> dict[Gram, Counter[str]]:
    counts = defaultdict[Gram, Counter[str]](Counter)
    for gram in grams:
        counts[gram[:-1]][gram[-1]] += 1
    return dict(counts)


def _with_backoffs(probabilities: dict[Gram, float]) -> Ngrams:
    """The weights that make the probabilities after each history add up to 1."""
    model = Ngrams({gram: math.log10(p) if p > 0 else NEVER for gram, p in probabilities.items()}, {})
    for order in range(2, model.order + 1):
        own = defaultdict[Gram, float](float)
        lower = defaultdict[Gram, float](float)
        for gram, probability in probabilities.items():
            if len(gram) == order:
                own[gram[:-1]] += probability
                lower[gram[:-1]] += 10 ** model.probability(gram[1:])
        for history, taken in own.items():
            model.backoffs[history] = math.log10(max(1 - taken, _LEAST_LEFT) / max(1 - lower[history], _LEAST_LEFT))
    return model
