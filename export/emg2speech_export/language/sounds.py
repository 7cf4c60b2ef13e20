"""A dictionary's words in the symbols that a voice was trained on."""

from emg2speech.bundles import SILENCE
from emg2speech.runtime import Spelling
from emg2speech_export.errors import ExportError
from emg2speech_export.language.dictionaries import PHONES, phone_among


def _table(text: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in text.split())


# As eSpeak writes them. A name that ends in 0 is the unstressed vowel.
_CONSONANTS = _table("CH=tʃ DH=ð G=ɡ HH=h JH=dʒ NG=ŋ R=ɹ SH=ʃ TH=θ Y=j ZH=ʒ")
_VOWELS = _table("AH=ʌ AH0=ə AO=ɔː AW=aʊ AY=aɪ EH=ɛ ER=ɜː EY=eɪ IH=ɪ IY=iː IY0=i OY=ɔɪ UH=ʊ UW=uː")
_AMERICAN = _VOWELS | _table("AA=ɑː AE=æ ER0=ɚ OW=oʊ")
_BRITISH = _VOWELS | _table("AA=ɒ AE=a ER0=ə OW=əʊ")
_BRITISH_BEFORE_R = _table("AA=ɑː AO=ɔː EH=eə IH=iə IY=iə UH=ʊə")  # Where that R is not sounded.
_STRESS = {"1": "ˈ", "2": "ˌ"}
# The dictionary stresses every word, but a sentence does not.
_WEAK_WORDS = (
    "am an and are as at be but by can for from had has have he her his in is it me my of on or our she than the "
    "them they to us was we were will with you your"
)
_WEAK = frozenset(_WEAK_WORDS.split())
# Of a voice of our own. Silence is first, and each vowel comes again unstressed.
SYMBOLS = (
    SILENCE,
    *(phone for phone in PHONES if phone != SILENCE),
    *(f"{phone}0" for phone in PHONES if phone in _AMERICAN),
)


def own_symbols(word: str, spelling: Spelling) -> list[str]:
    """One of `SYMBOLS` for each phone."""
    pairs = zip(_phones(word, spelling), spelling, strict=True)
    return [
        f"{phone}0" if phone in _AMERICAN and (label[-1] == "0" or word in _WEAK) else phone for phone, label in pairs
    ]


def sounds(word: str, spelling: Spelling, *, is_british: bool) -> str:
    """For a Piper voice."""
    phones = _phones(word, spelling)
    vowels = _BRITISH if is_british else _AMERICAN
    is_vowel = [phone in vowels for phone in phones] + [False, False]
    out = []
    for place, phone in enumerate(phones):
        stress = spelling[place][-1]
        if phone not in vowels:
            is_dropped = is_british and phone == "R" and not is_vowel[place + 1]
            out.append("" if is_dropped else _CONSONANTS.get(phone, phone.lower()))
            continue
        sound = vowels.get(phone + stress, vowels[phone])
        if is_british and phones[place + 1 : place + 2] == ["R"] and not is_vowel[place + 2]:
            sound = _BRITISH_BEFORE_R.get(phone, sound)
        if is_british and phone == "ER" and is_vowel[place + 1]:
            sound += "ɹ"
        out.append(sound if word in _WEAK else _STRESS.get(stress, "") + sound)
    return "".join(out)


def _phones(word: str, spelling: Spelling) -> list[str]:
    phones = [phone_among(PHONES, label) or "" for label in spelling]
    if not all(phones):
        raise ExportError(f"The voice needs {word!r} in CMU's phones. Spell it so, or give --voice none.")
    return phones
