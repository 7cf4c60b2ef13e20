"""Teach a word model each frame's phone. A row with no TextGrid is aligned by the model as it learns."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from emg2speech.arrays import Indices
from emg2speech.bundles import SILENCE, Head
from emg2speech.preprocessing import Columns, Envelopes
from emg2speech.runtime import Aligner
from emg2speech_export.checkpoints.own import CtcCheckpoint
from emg2speech_export.checkpoints.recognize import load_encoder
from emg2speech_export.language.dictionaries import PHONES
from emg2speech_export.models.layers.carry import Frames
from emg2speech_export.models.phone_net import PhoneNet
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.ctc.inputs import Inputs
from emg2speech_training.errors import TrainingError
from emg2speech_training.loop.task import hold_out
from emg2speech_training.recipes import WordRecipe
from emg2speech_training.words import targets
from emg2speech_training.words.augmentation import at_another_speed
from emg2speech_training.words.flat_start import linear_alignments
from emg2speech_training.words.objective import NO_TARGET, Batch, Objective
from emg2speech_training.words.rows import STEPS, Row, read_rows

_GAP_FRAMES = 6  # Between two utterances in a row of a batch.
_REST_SHARE = 0.1
_LEAST_SUMMARY_SPREAD = 0.05


class WordTask:
    def __init__(
        self, corpus: Corpus, recipe: WordRecipe, initial: Path | None, run: Path, saved: dict[str, Any] | None
    ) -> None:
        start = CtcCheckpoint.from_dict(saved, run) if saved else None
        if initial and not start:
            start = word_checkpoint(initial)
        self._recipe = recipe
        is_paired = bool(recipe.neighbour_weight)
        head = start.heads[0] if start else Head(name="phones", symbols=PHONES, states=recipe.states, paired=is_paired)
        self._head = msgspec.structs.replace(head, paired=False)
        self._aligner = Aligner(self._head)
        preprocessing = start.preprocessing if start else recipe.preprocessing
        framing = preprocessing.framing
        if not isinstance(framing, Envelopes):
            raise TrainingError("A word model reads activity. Put that step among the recipe's features.")
        utterances = corpus.training_rows(with_silent=True)
        inputs = Inputs(corpus, utterances, preprocessing, run / "features", start.input if start else None)
        electrodes = inputs.preprocessing.channels(inputs.spec)
        if start and inputs.spec.channels != start.input.channels:
            found = inputs.spec.channels
            raise TrainingError(f"The checkpoint reads {start.input.channels} channels, but the corpus has {found}.")
        columns = framing.columns(electrodes)
        rows = read_rows(corpus, utterances, inputs, self._head, run / "features", textgrids=recipe.textgrids)
        self.training, self.validation = hold_out(rows, recipe)

        self._guessing_epochs = 0 if initial else recipe.even_epochs
        self._guesses: dict[Row, Indices] = {}
        unaligned = [row for row in self.training if row.given is None]
        if not initial and len(unaligned) > len(self.training) / 2:
            self._guessing_epochs = recipe.linear_epochs
            changing = columns.powers + columns.slow + columns.shared
            examples = [(row.steps[::STEPS, :, :changing].astype(np.float32), row.sentence) for row in unaligned]
            self._guesses = dict(zip(unaligned, linear_alignments(examples, self._head), strict=True))

        stored = start.encoder if start else None
        self._model = stored if isinstance(stored, PhoneNet) else self._new_model(head, electrodes, columns)
        for member in self._model.networks:
            member.requires_grad_(not recipe.only_first_layer)
            for layer in member.input_layers:
                layer.requires_grad_()
        self.checkpoint = CtcCheckpoint(self._model, inputs.spec, inputs.preprocessing, (head,))
        self.objective = Objective(self._model, columns, recipe)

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
        silence = self._head.columns_of(SILENCE)[0]
        examples = []
        for row in shard:
            states = self._states(row, epoch, device)
            neighbours = np.where(states == silence, NO_TARGET, targets.neighbours_of(states, self._head))
            kept = slice(None, None, STEPS) if epoch is None else at_another_speed(len(states), self._recipe, rng)
            examples.append((row.steps[kept], states[kept], neighbours[kept]))
            if epoch is not None and len(row.rest) and rng.random() < _REST_SHARE:
                examples.append((row.rest, np.array(silence), np.array(NO_TARGET)))
        total = sum(len(features) + _GAP_FRAMES for features, _, _ in examples)
        width = total if epoch is None else self._recipe.row_frames
        total += -total % width
        features = torch.zeros(total, *shard[0].steps.shape[1:])
        labels = torch.full((2, total), NO_TARGET)
        numbers = torch.zeros(total, dtype=torch.long)
        start = 0
        for number, (values, *wanted) in enumerate(examples):
            span = slice(start, start + len(values))
            features[span] = torch.tensor(values)
            labels[:, span] = torch.tensor(np.array(wanted)).reshape(2, -1)
            numbers[span] = number
            start = span.stop + _GAP_FRAMES
        return Batch(*(each.unflatten(0, (-1, width)).to(device) for each in (features, *labels, numbers)))

    def _states(self, row: Row, epoch: int | None, device: torch.device) -> Indices:
        """Of each step. They depend only on the weights, so a resumed run finds the same."""
        if row.given is not None:
            return row.given
        states = self._aligned(row, epoch or 0, device) if epoch is None or epoch >= self._guessing_epochs else None
        if states is None:
            states = self._guesses.get(row)
        if states is None:
            states = targets.evenly(row.features, row.sentence, self._head)
        return np.take(states, (np.arange(len(row.steps)) + STEPS // 2) // STEPS, mode="clip")

    @torch.no_grad()
    def _aligned(self, row: Row, epoch: int, device: torch.device) -> Indices | None:
        """The members take turns, so that none is held to its own mistakes."""
        model = self._model
        member = model.members[epoch % len(model.members)]
        was_training = member.training
        scores, _ = member.eval()(model.parts_of(Frames.of(torch.from_numpy(row.features)[None].to(device))))
        member.train(was_training)
        alignment = self._aligner((scores[0] - model.log_prior).cpu().numpy(), row.sentence)
        return alignment.columns if alignment else None

    def _new_model(self, head: Head, electrodes: int, columns: Columns) -> PhoneNet:
        recipe = self._recipe
        torch.manual_seed(recipe.seed)
        config = replace(
            recipe.model,
            rows=electrodes,
            columns=sum(columns),
            summary_columns=columns.summary,
            sample_columns=columns.samples,
            outputs=head.size,
            neighbours=len(head.symbols) if head.paired else 0,
        )
        model = PhoneNet(config)
        sentences = [row.sentence for row in self.training]
        model.log_prior = torch.from_numpy(targets.log_prior(sentences, self._head))
        if head.paired:
            model.neighbour_log_prior = torch.from_numpy(targets.neighbour_log_prior(sentences, self._head))
            model.neighbour_shares[:] = recipe.neighbour_share
            model.neighbour_shares[self._head.columns_of(SILENCE)[0]] = 0
        if columns.summary:
            first_frames = torch.tensor(np.array([row.steps[:1] for row in self.training], np.float32))
            summaries = model.parts_of(Frames.of(first_frames)).summary[:, 0]
            model.summary_mean = summaries.mean(0)
            model.summary_scale = 1 / summaries.std(0, correction=0).clamp(min=_LEAST_SUMMARY_SPREAD)
        return model


def word_checkpoint(path: Path) -> CtcCheckpoint:
    checkpoint, _ = load_encoder(path)
    if not isinstance(checkpoint, CtcCheckpoint) or not isinstance(checkpoint.encoder, PhoneNet):
        raise TrainingError(f"{path} is not a word model. Train one with --recipe words.")
    return checkpoint
