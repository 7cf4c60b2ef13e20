"""Frame-by-frame cross-entropy on phone states. A row with no TextGrid is aligned by the model as it learns."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from emg2speech.arrays import Float32, Indices
from emg2speech.bundles import SILENCE, Head
from emg2speech.preprocessing import Envelopes
from emg2speech.runtime import Aligner
from emg2speech_export.checkpoints.own import CtcCheckpoint
from emg2speech_export.checkpoints.recognize import load_encoder
from emg2speech_export.language.dictionaries import PHONES, listed
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_export.models.phone_net import PhoneNet
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.ctc.inputs import Inputs
from emg2speech_training.errors import CorpusError, TrainingError
from emg2speech_training.loop.task import Losses, hold_out
from emg2speech_training.recipes import WordRecipe
from emg2speech_training.words import targets
from emg2speech_training.words.augmentation import augmented, rest_alone
from emg2speech_training.words.flat_start import linear_alignments

_logger = logging.getLogger("emg2speech")
_NO_TARGET = -100
_GAP_FRAMES = 6  # Between two utterances in a row of a batch.
_REST_SHARE = 0.1
_LARGEST_MISMATCH_SECONDS = 0.25


@dataclass(frozen=True, eq=False)
class Row:
    utterance: Utterance
    features: Float32
    sentence: targets.Sentence
    given: Indices | None  # By its TextGrid.

    @property
    def frames(self) -> int:
        return len(self.features)


class Batch(NamedTuple):
    features: Tensor  # (rows, frames, ...)
    targets: Tensor


class Objective(nn.Module):
    def __init__(self, model: PhoneNet, *, mixed_precision: bool) -> None:
        super().__init__()
        self.model = model
        self._mixed_precision = mixed_precision

    def forward(self, batch: Batch) -> Losses:
        """Each member learns by itself, so that they err differently."""
        features = Frames.of(batch.features, (batch.targets != _NO_TARGET).float())
        with torch.autocast(batch.features.device.type, torch.bfloat16, self._mixed_precision and self.training):
            scores = torch.stack([member(features) for member in self.model.members]).mean(0)
        return {"phones": functional.nll_loss(scores.flatten(0, 1), batch.targets.flatten(), ignore_index=_NO_TARGET)}


class WordTask:
    def __init__(
        self, corpus: Corpus, recipe: WordRecipe, initial: Path | None, run: Path, saved: dict[str, Any] | None
    ) -> None:
        start = CtcCheckpoint.from_dict(saved, run) if saved else initial and word_checkpoint(initial)
        self._recipe = recipe
        self._head = start.heads[0] if start else Head(name="phones", symbols=PHONES, states=recipe.states)
        self._aligner = Aligner(self._head)
        preprocessing = start.preprocessing if start else recipe.preprocessing
        if not isinstance(preprocessing.framing, Envelopes):
            raise TrainingError("A word model reads envelopes. Put that step among the recipe's features.")
        utterances = corpus.training_rows(with_silent=True)
        inputs = Inputs(corpus, utterances, preprocessing, run / "features", start.input if start else None)
        self.training, self.validation = hold_out(self._rows(corpus, utterances, inputs), recipe)
        self._guessing_epochs = 0 if initial else recipe.even_epochs
        self._guesses: dict[Row, Indices] = {}
        unaligned = [row for row in self.training if row.given is None]
        if not initial and len(unaligned) > len(self.training) / 2:
            self._guessing_epochs = recipe.linear_epochs
            guesses = linear_alignments([(row.features, row.sentence) for row in unaligned], self._head)
            self._guesses = dict(zip(unaligned, guesses, strict=True))

        rows, columns = inputs.preprocessing.frame_shape(inputs.spec)
        if start and isinstance(start.encoder, PhoneNet):
            self._model = start.encoder
            if rows != self._model.config.rows:
                found = inputs.spec.channels
                raise TrainingError(
                    f"The checkpoint reads {start.input.channels} channels, but the corpus has {found}."
                )
        else:
            torch.manual_seed(recipe.seed)
            self._model = PhoneNet(replace(recipe.model, rows=rows, columns=columns, outputs=self._head.size))
            prior = targets.log_prior((row.sentence for row in self.training), self._head)
            self._model.log_prior = torch.from_numpy(prior)
        for member in self._model.members:
            member.requires_grad_(not recipe.only_first_layer).get_submodule("first").requires_grad_()
        self.checkpoint = CtcCheckpoint(self._model, inputs.spec, inputs.preprocessing, (self._head,))
        self.objective = Objective(self._model, mixed_precision=recipe.mixed_precision)

    def shards(self, order: Sequence[Row], frames: int, rng: np.random.Generator) -> list[list[Row]]:
        groups: list[list[Row]] = [[]]
        for row in order:
            if groups[-1] and sum(map(self.weight, groups[-1])) + row.frames / 2 > frames:
                groups.append([])
            groups[-1].append(row)
        return groups

    def weight(self, item: Row) -> int:
        return item.frames

    def batch(self, shard: Sequence[Row], epoch: int | None, rng: np.random.Generator, device: torch.device) -> Batch:
        """Utterances end to end, cut into rows."""
        examples = [(row.features, self._targets(row, epoch, device)) for row in shard]
        if epoch is not None:
            silence = self._head.columns_of(SILENCE)[0]
            chosen = [example for example in examples if rng.random() < _REST_SHARE]
            rests = (rest_alone(features[states == silence]) for features, states in chosen)
            examples += [(rest, np.full(len(rest), silence)) for rest in rests if rest is not None]
            examples = [augmented(*example, self._recipe, rng) for example in examples]
        total = sum(len(states) + _GAP_FRAMES for _, states in examples)
        width = total if epoch is None else self._recipe.row_frames
        features = np.zeros((total + -total % width, *shard[0].features.shape[1:]), np.float32)
        wanted = np.full(len(features), _NO_TARGET)
        start = 0
        for values, states in examples:
            features[start : start + len(states)] = values
            wanted[start : start + len(states)] = states
            start += len(states) + _GAP_FRAMES
        return Batch(*(torch.from_numpy(each).unflatten(0, (-1, width)).to(device) for each in (features, wanted)))

    @torch.no_grad()
    def _targets(self, row: Row, epoch: int | None, device: torch.device) -> Indices:
        """They depend only on the weights, so a resumed run finds the same."""
        if row.given is not None:
            return row.given
        alignment = None
        if epoch is None or epoch >= self._guessing_epochs:
            was_training = self._model.training
            scores = self._model.eval()(Frames.of(torch.from_numpy(row.features)[None].to(device)), Carry())
            self._model.train(was_training)
            alignment = self._aligner(scores.values[0].cpu().numpy(), row.sentence)
        if alignment:
            return alignment.columns
        return self._guesses[row] if row in self._guesses else targets.evenly(row.features, row.sentence, self._head)

    def _rows(self, corpus: Corpus, utterances: Sequence[Utterance], inputs: Inputs) -> list[Row]:
        dictionary = targets.dictionary_for(corpus.folders)
        window, hop = inputs.preprocessing.framing.sizes(inputs.spec.sample_rate_hz)

        def read(utterance: Utterance) -> Row:
            features = inputs.load(utterance, None)
            sentence = targets.sentence_of(utterance.text, dictionary, self._head) or []
            seconds = (hop * np.arange(len(features)) + window / 2) / inputs.spec.sample_rate_hz
            # A silent row's TextGrid could only be that of other speech.
            phones = corpus.phones(utterance) if utterance.mode == "voiced" and self._recipe.textgrids else []
            if not len(features) or len(features) < len(targets.states_of(sentence, self._head)) / 2:
                raise ValueError("it is too short for its text")
            if phones and abs(phones[-1].end_seconds - seconds[-1]) > _LARGEST_MISMATCH_SECONDS:
                raise ValueError(f"its TextGrid lasts {phones[-1].end_seconds:.2f} s but its EMG {seconds[-1]:.2f} s")
            return Row(utterance, features, sentence, targets.from_textgrid(phones, seconds, self._head))

        rows = corpus.read_each(utterances, read).values()
        usable = [row for row in rows if row.sentence or row.given is not None]
        unspelled = (row.utterance.text for row in rows if not row.sentence)
        unknown = {word for text in unspelled for word in targets.plain_words(text, dictionary)} - dictionary.keys()
        cause = f"the dictionary lacks {listed(unknown)}. Put their phones in the corpus's {targets.LEXICON}."
        if not usable:
            raise CorpusError(f"No row of {corpus.folder} can be used, since {cause}")
        if len(usable) < len(rows):
            _logger.warning("%d rows are left out, since %s", len(rows) - len(usable), cause)
        return usable


def word_checkpoint(path: Path) -> CtcCheckpoint:
    checkpoint, _ = load_encoder(path)
    if not isinstance(checkpoint, CtcCheckpoint) or not isinstance(checkpoint.encoder, PhoneNet):
        raise TrainingError(f"{path} is not a word model. Train one with --recipe words.")
    return checkpoint
