"""From phone scores to words, with a lexicon and an n-gram model, on Flashlight's decoder and KenLM."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from emg2speech.arrays import Float32
from emg2speech.bundles import Lexicon
from emg2speech.errors import BundleError
from emg2speech_engines.extras import missing_extra

SILENCE = "sil"
_UNKNOWN = "<unk>"
_BEAM_THRESHOLD = 25.0


class BeamSearch:
    def __init__(self, lexicon: Lexicon, phones: Sequence[str], folder: Path) -> None:
        try:
            from flashlight.lib.text import decoder
            from flashlight.lib.text.decoder.kenlm import KenLM
            from flashlight.lib.text.dictionary import Dictionary
        except ModuleNotFoundError as error:
            raise BundleError(missing_extra("A lexicon", error, "lexicon")) from error
        try:
            entries = [line.split() for line in (folder / lexicon.words).read_text("utf-8").splitlines()]
            self._words = list(dict.fromkeys([*(word for word, *_ in entries), _UNKNOWN]))
            words = Dictionary(self._words)
            silence = phones.index(SILENCE)
            blank = len(phones)
            model = KenLM(str(folder / lexicon.language_model), words)
            trie = decoder.Trie(blank + 1, silence)
            start = model.start(False)
            for word, *spelling in entries:
                index = words.get_index(word)
                trie.insert([*map(phones.index, spelling)], index, model.score(start, index)[1])
        except (RuntimeError, ValueError) as error:
            raise BundleError(f"The lexicon or its language model cannot be read: {error}") from error
        trie.smear(decoder.SmearingMode.MAX)
        options = decoder.LexiconDecoderOptions(
            beam_size=lexicon.beam,
            beam_size_token=blank + 1,
            beam_threshold=_BEAM_THRESHOLD,
            lm_weight=lexicon.weight,
            word_score=0,
            unk_score=-np.inf,
            sil_score=0,
            log_add=False,
            criterion_type=decoder.CriterionType.CTC,
        )
        self._decoder = decoder.LexiconDecoder(
            options, trie, model, silence, blank, words.get_index(_UNKNOWN), [], False
        )
        self._lock = threading.Lock()

    def __call__(self, scores: Float32) -> str:
        scores = np.ascontiguousarray(scores, np.float32)
        with self._lock:
            found = self._decoder.decode(scores.ctypes.data, *scores.shape)
        return " ".join(self._words[index] for best in found[:1] for index in best.words if index >= 0)
