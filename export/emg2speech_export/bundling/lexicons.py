"""Put a pronouncing dictionary and an n-gram model into a bundle, so that its phones become words."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from emg2speech.bundles import Head, Lexicon, numbered
from emg2speech.runtime import BeamSearch
from emg2speech_export.errors import ExportError

_FILES = Lexicon(words="lexicon.txt", language_model="words.arpa")
_MARKS = ("<s>", "</s>", "<unk>")


@dataclass(frozen=True)
class Vocabulary:
    dictionary: Path  # As CMU's: a word and its phones on each line.
    language_model: Path  # ARPA.

    def write(self, folder: Path, heads: Sequence[Head], log: Callable[[str], None]) -> Lexicon:
        """Only the words that both files have are kept, as the language model spells them."""
        phones = next((head.symbols for head in heads if head.name == "phones"), None)
        if phones is None or phones == numbered(len(phones)):
            raise ExportError("Name the model's phones with --phones." if phones else "This model has no phone head.")
        try:
            # KenLM refuses the spaces that an editor may leave at a line's end.
            with (
                self.language_model.open(encoding="utf-8-sig") as given,
                (folder / _FILES.language_model).open("w", encoding="utf-8", newline="\n") as copy,
            ):
                copy.writelines(f"{line.rstrip()}\n" for line in given)
            lines = self._entries(_words_of(self.language_model), phones)
        except (OSError, UnicodeError) as error:
            raise ExportError(f"Cannot read the lexicon or the ARPA model as UTF-8 text: {error}.") from error
        if not lines:
            raise ExportError(f"{self.dictionary} has none of the words of {self.language_model}, which must be ARPA.")
        (folder / _FILES.words).write_text("\n".join(lines), "utf-8")
        BeamSearch(_FILES, phones, folder)
        log(f"The lexicon has {len(lines):,} pronunciations.")
        return _FILES

    def _entries(self, words: dict[str, str], phones: Sequence[str]) -> list[str]:
        entries = dict[str, None]()
        known = {phone.casefold(): phone for phone in phones}
        for number, line in enumerate(self.dictionary.read_text("utf-8-sig").splitlines(), 1):
            word, *spelling = line.partition(" #")[0].casefold().split() or [""]
            word = re.sub(r"\(\d+\)$", "", word)
            if word in words:
                found = [known.get(phone) or known.get(phone.rstrip("012")) for phone in spelling]
                if not found or None in found:
                    raise ExportError(f"Line {number} of {self.dictionary} needs phones from: {' '.join(phones)}.")
                entries[" ".join([words[word], *filter(None, found)])] = None
        return list(entries)


def _words_of(arpa: Path) -> dict[str, str]:
    words = {}
    section = ""
    with arpa.open(encoding="utf-8-sig") as file:
        for cells in filter(None, map(str.split, file)):
            if cells[0].startswith("\\"):
                if section == "\\1-grams:":
                    break
                section = cells[0]
            elif section == "\\1-grams:" and len(cells) > 1 and cells[1].casefold() not in _MARKS:
                words[cells[1].casefold()] = cells[1]
    return words
