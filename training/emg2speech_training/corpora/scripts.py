"""Text that is written with no spaces between its words."""

import re

# Thai, kana, and Chinese characters.
_UNSPACED = "[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"


def is_unspaced(text: str) -> bool:
    """Whether most of its letters are of such a script."""
    return 2 * len(re.findall(_UNSPACED, text)) > sum(map(str.isalpha, text))


def closed_up(text: str) -> str:
    """Without the spaces beside such letters. An aligner needs them between words, and people write none."""
    return re.sub(f"(?<={_UNSPACED}) | (?={_UNSPACED})", "", text)
