"""A text as SentencePiece's pieces."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import sentencepiece

from emg2speech.arrays import Indices
from emg2speech.runtime import words_of
from emg2speech_training.corpora.scripts import closed_up, is_unspaced
from emg2speech_training.errors import CorpusError

_BY_CHARACTER: dict[str, Any] = {"model_type": "char", "use_all_vocab": True, "add_dummy_prefix": False}


class Pieces:
    def __init__(self, model: bytes) -> None:
        self.model = model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        pieces = self._processor.id_to_piece([*range(1, self._processor.get_piece_size())])
        self.symbols = ("", *(piece.replace("▁", " ") for piece in pieces))  # The first stands for what is unknown.

    @classmethod
    def learn(cls, texts: Sequence[str], count: int) -> "Pieces":
        """A unigram model of at most `count` pieces. Text with no spaces gets a piece for each character."""
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=map(_plain, texts),
                model_writer=model,
                vocab_size=count,
                hard_vocab_limit=False,
                character_coverage=1.0,
                bos_id=-1,
                eos_id=-1,
                num_threads=1,
                minloglevel=2,
                **(_BY_CHARACTER if is_unspaced(" ".join(texts)) else {}),
            )
        except RuntimeError as error:
            raise CorpusError(f"SentencePiece cannot learn {count} pieces from this text: {error}") from error
        return cls(model.getvalue())

    def __call__(self, text: str) -> Indices:
        return np.array(self._processor.encode(_plain(text)), np.int64)


def _plain(text: str) -> str:
    return closed_up(" ".join(words_of(text)))
