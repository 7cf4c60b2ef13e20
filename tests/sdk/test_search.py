"""From phone scores to words."""

import itertools
import math

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emg2speech.bundles import Confidence, Head, WidePass
from emg2speech.runtime import Aligner, Ngrams, Search, words_of
from emg2speech_export.language.dictionaries import PHONES, english, spelled_with
from emg2speech_export.language.estimation import closed, general
from emg2speech_export.language.language import write_search
from emg2speech_export.language.tuning import tuning_for
from tests.word_models import HEAD, scores_for

CTC = Head(name="phones", symbols=PHONES)
PAIRED = Head(name="phones", symbols=PHONES, states=2, paired=True)


def search_for(model, head, folder, tuning=None, **changes):
    pronunciations = {word: spelled_with(PHONES, word, english()[word]) for word in model.words}
    lexicon = write_search(folder, head, pronunciations, model, tuning)
    return Search(msgspec.structs.replace(lexicon, **changes), head, folder)


@pytest.fixture(scope="module")
def homophones():
    """Every word that sounds as "you" or "two" does, of which those come late in the alphabet."""
    sounds = {("Y", "UW1"), ("T", "UW1")}
    alike = {word for word, ways in english().items() if sounds & set(ways)}
    assert len(alike) > 14
    return general(alike | {"i", "see", "e", "thank", "years", "ago"}, flattening=0)


@pytest.fixture(scope="module", params=[CTC, HEAD], ids=["ctc", "states"])
def searching(request, homophones, tmp_path_factory):
    return request.param, search_for(homophones, request.param, tmp_path_factory.mktemp("search"))


@pytest.mark.parametrize(
    ("phones", "text"),
    [
        ("sil TH AE NG K Y UW sil", "thank you"),
        ("T UW Y IH R Z AH G OW", "two years ago"),
        ("sil AY AY AY S IY IY IY IY sil", "i see"),
        ("sil", ""),
    ],
)
def test_any_homophone_can_be_said_and_a_held_phone_is_one_phone(searching, phones, text):
    head, search = searching
    assert search.transcript(scores_for(phones, head, frames=1 if head.states else 3, sureness=9), 50).text == text


def test_words_have_their_times_and_sentences_come_once(searching):
    head, search = searching
    frames = 6 // (head.states or 1)
    pause = scores_for("sil", head, 10)
    scores = np.concatenate([pause, scores_for("AY", head, frames), pause, scores_for("S IY", head, frames), pause])
    found = search.transcript(scores, 50)
    assert [(w.text, w.start_seconds, w.end_seconds) for w in found.words] == [("i", 0.2, 0.32), ("see", 0.52, 0.76)]
    assert found.is_confident
    alternatives = search.transcript(scores_for("T UW", head, frames), 50)
    assert len({alternatives.text, *alternatives.alternatives}) == len(alternatives.alternatives) + 1 > 2


def test_a_sentence_that_is_no_phrase_is_not_spoken(tmp_path):
    search = search_for(closed([["thank", "you"], ["i", "see"]]), HEAD, tmp_path, margin=30)
    assert search.transcript(scores_for("TH AE NG K Y UW", sureness=5), 50).is_confident
    assert not search.transcript(scores_for("TH AE NG K M AA M", sureness=5), 50).is_confident
    assert search.transcript(np.zeros((0, HEAD.size), np.float32), 50).text == ""


def test_the_wide_pass_finds_a_sentence_that_starts_badly(tmp_path):
    model = closed([["i", "need", "water"], ["you", "need", "help"]])
    scores = np.concatenate([scores_for("AY", sureness=3), scores_for("N IY D HH EH L P", sureness=3)])
    narrow = search_for(model, HEAD, tmp_path, margin=2, wide_pass=None)
    wide = search_for(model, HEAD, tmp_path, margin=2, wide_pass=WidePass(margin=30, most_states=100))
    exact = search_for(model, HEAD, tmp_path, margin=1000).sentences(scores)[0]
    assert narrow.transcript(scores, 50).text != "you need help"
    assert wide.sentences(scores)[0].words == exact.words == ("you", "need", "help")
    assert wide.sentences(scores)[0].cost == pytest.approx(exact.cost, abs=0.02)


def test_the_confidence_is_by_the_bundles_own_regression(tmp_path):
    search = search_for(closed([["i", "see"]]), HEAD, tmp_path, confidence=Confidence(bias=-1, agreement=2, misfit=-9))
    assert search.transcript(scores_for("AY S IY"), 50).confidence == pytest.approx(1 / (1 + math.exp(-1)))


@pytest.mark.parametrize("mark", "'\u2018\u2019\u02bc\u00b4`\uff07\u2032")
def test_any_apostrophe_stays_inside_its_word(mark):
    assert words_of(f"\u2018Don{mark}t, go!") == ["don't", "go"]


@pytest.fixture(scope="module")
def plain_and_paired(homophones, tmp_path_factory):
    tuning = tuning_for(len(homophones.words))
    return [
        search_for(homophones, head, tmp_path_factory.mktemp("search"), tuning, margin=40) for head in (HEAD, PAIRED)
    ]


@pytest.mark.parametrize("phones", ["sil TH AE NG K Y UW sil", "AY S IY", "T UW sil Y IH R Z AH G OW", "sil"])
def test_neighbours_that_make_no_difference_change_nothing(plain_and_paired, phones):
    plain, paired = plain_and_paired
    scores = scores_for(phones, sureness=6)
    scores += np.random.default_rng(0).standard_normal(scores.shape, np.float32)
    repeated = scores.repeat(len(PHONES), axis=1)
    expected = {each.words: each.cost for each in plain.sentences(scores)[:5]}
    assert {each.words: each.cost for each in paired.sentences(repeated)[:5]} == pytest.approx(expected, abs=0.02)
    assert paired.transcript(repeated, 50).words == plain.transcript(scores, 50).words


def test_each_half_is_scored_with_its_neighbour_across_words():
    halves = [("AY", 0, "sil"), ("AY", 1, "S"), ("S", 0, "AY"), ("S", 1, "IY"), ("IY", 0, "S"), ("IY", 1, "sil")]
    columns = [(PHONES.index(own) * 2 + half) * len(PHONES) + PHONES.index(other) for own, half, other in halves]
    found = Aligner(PAIRED)(np.zeros((6, PAIRED.size), np.float32), [[("AY",)], [("S", "IY")]])
    assert (found.columns.tolist(), found.spans) == (columns, [(0, 2), (2, 6)])


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    # A graph may also back off where it need not, so only a model of single words is followed exactly.
    trigram = general({"a", "i", "my", "eye", "am"})
    model = Ngrams({gram: value for gram, value in trigram.probabilities.items() if len(gram) == 1}, {})
    return model, search_for(model, CTC, folder, margin=1000, weight=math.log(10))


@given(seed=st.integers(0, 10_000))
def test_no_sentence_is_likelier_than_the_one_found(small, seed):
    model, search = small
    scores = np.full((4, CTC.size), -50, np.float32)
    live = [*map(PHONES.index, ["AY", "M", "AH", "AE", "EY"]), -1]
    scores[:, live] = 6 * np.random.default_rng(seed).standard_normal((4, len(live)))
    align = Aligner(CTC)

    def cost(words):
        path = align(scores, [spelled_with(PHONES, word, english()[word]) for word in words])
        marked = ("<s>", *words, "</s>")
        log10 = sum(model.probability(marked[:end]) for end in range(2, len(marked) + 1))
        return -scores[range(4), path.columns].sum() - math.log(10) * log10 if path else math.inf

    least = min(cost(words) for size in range(3) for words in itertools.product(model.words, repeat=size))
    best = search.sentences(scores)[0]
    assert best.cost == pytest.approx(cost(best.words), abs=0.02)
    assert best.cost <= least + 0.02


def test_an_arpa_file_survives_a_round_trip(homophones, tmp_path):
    homophones.write(tmp_path / "words.arpa")
    read = Ngrams.read(tmp_path / "words.arpa")
    assert read.probabilities == pytest.approx(homophones.probabilities, abs=1e-4)
    assert read.backoffs == pytest.approx(homophones.backoffs, abs=1e-4)
    (tmp_path / "bad.arpa").write_text("\\1-grams:\n-1 a\nnan b\n")
    with pytest.raises(ValueError, match="line 3"):
        Ngrams.read(tmp_path / "bad.arpa")
