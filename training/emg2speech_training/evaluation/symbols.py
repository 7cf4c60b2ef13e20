"""How many of a CTC model's units and phones are wrong."""

from collections.abc import Sequence
from pathlib import Path

import jiwer
import numpy as np

from emg2speech.arrays import Float32
from emg2speech.bundles import SILENCE, Bundle, Head, head_columns
from emg2speech.runners import greedy
from emg2speech_export.language.dictionaries import PHONES
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.ctc.speech_units import Speech
from emg2speech_training.ctc.spelling import phones_of


class SymbolJudge:
    """It leaves out a rate whose reference cannot be had: for unnamed phones, or units of unknown clusters."""

    def __init__(self, bundle: Bundle, corpus: Corpus, cache: Path) -> None:
        manifest = bundle.manifest
        self._given = corpus.units
        self._language = corpus.rig.language
        self._columns = head_columns(manifest.heads)
        self._speech = manifest.clusters and Speech(manifest.clusters, cache)
        self._phones = next((head.symbols for head in manifest.heads if _is_ctc_phones(head)), ())
        with np.load(bundle.folder / manifest.check) as arrays:
            self._centres = arrays.get("centres")

    def errors(self, row: Utterance, scores: Float32) -> dict[str, tuple[int, int]]:
        """(Errors, length) under "uer" and "per". Silences are no phones."""
        decoded = {name: greedy(scores[:, where]) for name, where in self._columns.items()}
        counts = {}
        if self._speech and self._centres is not None and row.text:
            counts["uer"] = _count(self._speech.units(row.text, self._centres)[0].tolist(), decoded["units"].tolist())
        elif "units" in decoded and row.emg in self._given:
            counts["uer"] = _count(self._given[row.emg].tolist(), decoded["units"].tolist())
        phones = phones_of(row.text, self._language)[1:-1] if SILENCE in self._phones else ()
        wanted = [PHONES[index] for index in phones]
        if wanted:
            found = (self._phones[index] for index in decoded["phones"])
            counts["per"] = _count(wanted, [phone for phone in found if phone != SILENCE])
        return counts


def _is_ctc_phones(head: Head) -> bool:
    return head.name == "phones" and not head.states


def _count(wanted: Sequence[object], found: Sequence[object]) -> tuple[int, int]:
    edits = jiwer.process_words(" ".join(map(str, wanted)), " ".join(map(str, found)))
    return edits.substitutions + edits.deletions + edits.insertions, len(wanted)
