"""The part of a bundle that comes after its graphs: what writes its scores down, and what says the result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from emg2speech.arrays import Float32
from emg2speech.bundles import Bundle, head_columns
from emg2speech.errors import RecordingError
from emg2speech.runners import Runner, greedy
from emg2speech.runtime.words.search import Search
from emg2speech.runtime.words.speaking import Speaker
from emg2speech.runtime.words.transcript import Transcript
from emg2speech_engines.graph import Contents

# The time to find a sentence's rivals grows much faster than its length.
_LONGEST_PHRASE_SECONDS = 60


@dataclass(frozen=True)
class Words:
    write: Callable[[Float32], Transcript]  # From the first stage's scores.
    speaker: Speaker | None = None
    search: Search | None = None
    longest_seconds: float = math.inf

    def refuse_too_long(self, seconds: float, name: str) -> None:
        if seconds > self.longest_seconds:
            raise RecordingError(
                f"{name} lasts {seconds:.0f} s, but a word model takes a phrase of up to {self.longest_seconds:g} s. "
                "Split it, or give it to emg2speech live, which cuts it at the rests."
            )

    def warm_up(self) -> None:
        if self.search:
            self.search.warm_up()
        if self.speaker:
            self.speaker.warm_up()


def load_words(bundle: Bundle, voice: Sequence[Runner] | None, *, threads: int, contents: Contents) -> Words | None:
    """None if the model gives no text. `voice` runs the voice's stages, and is None if nothing will be spoken."""
    manifest = bundle.manifest
    columns = head_columns(manifest.heads)
    heads = {head.name: head for head in manifest.heads}
    lexicon = manifest.lexicon
    if lexicon is None:
        return Words(partial(_spelled, heads["text"].symbols, columns["text"])) if "text" in heads else None
    search = Search(lexicon, heads["phones"], bundle.folder, threads=threads, contents=contents)
    rate_hz = manifest.preprocessing.frame_rate_hz(manifest.input)
    speaker = None
    if lexicon.voice and voice is not None:
        speaker = Speaker(lexicon.voice, bundle.folder, voice, threads=threads, contents=contents)
    return Words(
        write=lambda scores: search.transcript(scores[:, columns["phones"]], rate_hz),
        speaker=speaker,
        search=search,
        longest_seconds=_LONGEST_PHRASE_SECONDS if heads["phones"].states else math.inf,
    )


def _spelled(pieces: Sequence[str], columns: slice, scores: Float32) -> Transcript:
    """Its confidence is only the mean probability of the pieces."""
    own = scores[:, columns]
    text = "".join(pieces[index] for index in greedy(own))
    sure = np.exp(own.max(axis=1))[own.argmax(axis=1) < len(pieces)]
    return Transcript(
        text=" ".join(text.split()), confidence=float(sure.mean()) if len(sure) else 1.0, is_confident=True
    )
