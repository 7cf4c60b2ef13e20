"""An English text as phones. Every word gets some: from the CMU Pronouncing Dictionary, or else by eSpeak's rules."""

import re
import unicodedata
from functools import cache

import numpy as np
from piper.phonemize_espeak import EspeakPhonemizer

from emg2speech.arrays import Indices
from emg2speech.bundles import SILENCE
from emg2speech.runtime import words_of
from emg2speech_export.language.dictionaries import PHONES, as_listed, english

# How eSpeak's American voice writes each phone.
_ESPEAK_SOUNDS = (
    "AA=ɑ,ɒ,a AE=æ AH=ʌ,ə,ɐ AO=ɔ,oː AW=aʊ AY=aɪ CH=tʃ DH=ð EH=ɛ ER=ɚ,ɜ EY=eɪ,e G=ɡ HH=h IH=ɪ,ᵻ IY=i JH=dʒ K=k,x "
    "NG=ŋ OW=oʊ,o OY=ɔɪ R=ɹ,r SH=ʃ T=t,ɾ,ʔ TH=θ UH=ʊ UW=u Y=j ZH=ʒ B=b D=d F=f L=l,ɬ M=m N=n P=p S=s V=v W=w Z=z"
)
_PHONE_OF = {sound: pair.split("=")[0] for pair in _ESPEAK_SOUNDS.split() for sound in pair.split("=")[1].split(",")}
_SOUND = re.compile("|".join(sorted(_PHONE_OF, key=len, reverse=True)))
# The dictionary has these as they stand, but in a sentence they are nearly always contractions.
_CONTRACTIONS = {"im": "i'm", "id": "i'd"}


def phones_of(text: str, language: str = "en") -> Indices:
    """Between two silences. Empty if the text is in another language or script, which these phones cannot spell."""
    if not language.casefold().startswith("en") or any(_is_foreign(character) for character in text):
        return np.empty(0, np.int64)
    phones = [phone for word in words_of(text) for phone in pronounced(word)]
    return np.array([*map(PHONES.index, [SILENCE, *phones, SILENCE])], np.int64)


@cache
def pronounced(word: str) -> tuple[str, ...]:
    """A word in lower case."""
    form = as_listed(_CONTRACTIONS.get(word, word), english())
    ways = english().get(form)
    return tuple(phone.rstrip("012") for phone in ways[0]) if ways else by_rule(form)


def by_rule(word: str) -> tuple[str, ...]:
    said = "".join(sound for sentence in _espeak().phonemize("en-us", word) for sound in sentence)
    # The dictionary gives a syllabic consonant a vowel, and lets ER stand for an R that follows it.
    said = re.sub("(.)\N{COMBINING VERTICAL LINE BELOW}", r"ə\1", said)
    said = re.sub("(?<=ɚ)ɹ|(?<=ɜː)ɹ", "", said)
    return tuple(_PHONE_OF[sound] for sound in _SOUND.findall(said))


@cache
def _espeak() -> EspeakPhonemizer:
    return EspeakPhonemizer()


def _is_foreign(character: str) -> bool:
    return character.isalpha() and not unicodedata.name(character, "").startswith(("LATIN", "MODIFIER"))
