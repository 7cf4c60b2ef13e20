"""Fit a model to a corpus, resumably, in one process or in several."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.gaddy import skipping_odd_rows
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.errors import TrainingError
from emg2speech_training.loop.descent import descend, rate_share
from emg2speech_training.loop.distributed import Place, process_group
from emg2speech_training.loop.muon import WithMuon, suits_muon
from emg2speech_training.loop.resume import saved_run, settings_of, sole_writer
from emg2speech_training.loop.task import Losses, Task
from emg2speech_training.recipes import AnyRecipe, CtcRecipe, DecoderRecipe, Recipe, VoiceRecipe, WordRecipe


def fit(
    corpus: Corpus, recipe: AnyRecipe, run: Path, *, initial: Path | None = None, log: Callable[[str], None] = print
) -> Path:
    """Train, or carry on from `run/last.pt`. Returns the checkpoint with the lowest validation loss.

    `initial` is the model to fine-tune or, for a unit decoder, its encoder.
    """
    with process_group() as place, nullcontext() if place.rank else sole_writer(run / "last.pt"):
        if recipe.shards % place.count:
            raise TrainingError(
                f"{place.count} processes cannot share {recipe.shards} shards. Set the recipe's shards."
            )
        files = corpus.digests(_rows_read(corpus, recipe))
        settings = settings_of(
            recipe=recipe, rig=corpus.rig, utterances=corpus.utterances, initial=initial, files=files
        )
        saved = saved_run(run / "last.pt", settings)
        if not saved and (run / "best.pt").exists():
            raise TrainingError(f"{run} has a best.pt but no last.pt to resume from. Name a new folder.")
        with place.first_goes_first():
            task = skipping_odd_rows(corpus, lambda usable: _task(usable, recipe, initial, run, saved))
        checkpoint = task.checkpoint
        objective = task.objective.to(place.device)
        model = DistributedDataParallel(objective) if place.count > 1 else objective
        trainer = _Trainer(model, _optimizer(objective, recipe), task, recipe, place)
        state: dict[str, Any] = saved["training"] if saved else {"epochs": 0, "best": math.inf}
        state["settings"] = settings
        if saved:
            trainer.optimizer.load_state_dict(state["optimizer"])

        def save_last() -> None:
            checkpoint.save(run / "last.pt", training=state | {"optimizer": trainer.optimizer.state_dict()})

        if place.rank:
            for epoch in range(state["epochs"], recipe.epochs):
                trainer.train(epoch)
            return run / "best.pt"
        save_last()
        log(
            f"{sum(p.numel() for p in objective.parameters()):,} parameters; {len(task.training)} training and "
            f"{len(task.validation)} validation utterances; {state['epochs']} of {recipe.epochs} epochs done."
        )
        with SummaryWriter(run / "curves", purge_step=state["epochs"] + 1) as curves:
            for epoch in range(state["epochs"], recipe.epochs):
                started = time.monotonic()
                losses = {"training": trainer.train(epoch)}
                losses["validation"] = scores = _validate(task, place.device)
                score = sum(scores.values())
                if score < state["best"]:
                    checkpoint.save(run / "best.pt")
                state |= {"epochs": epoch + 1, "best": min(score, state["best"])}
                save_last()
                for split, values in losses.items():
                    for name, value in values.items():
                        curves.add_scalar(f"{name}/{split}", value, epoch + 1)
                parts = (
                    f"{split} " + ", ".join(f"{k} {v:.3f}" for k, v in values.items())
                    for split, values in losses.items()
                )
                log(f"Epoch {epoch + 1}: {'; '.join(parts)}; {time.monotonic() - started:.0f} s")
    return run / "best.pt"


def _rows_read(corpus: Corpus, recipe: AnyRecipe) -> list[Utterance]:
    if isinstance(recipe, DecoderRecipe):  # It reads only their text.
        return []
    if isinstance(recipe, VoiceRecipe):
        return corpus.training_rows(with_silent=False)
    return corpus.training_rows(with_silent=not isinstance(recipe, Recipe) or recipe.silent)


def _task(corpus: Corpus, recipe: AnyRecipe, *rest: Any) -> Task:
    # Each brings slow imports that the others do not need.
    if isinstance(recipe, Recipe):
        from emg2speech_training.mel.task import MelTask

        return MelTask(corpus, recipe, *rest)
    if isinstance(recipe, VoiceRecipe):
        from emg2speech_training.words.voice_task import VoiceTask

        return VoiceTask(corpus, recipe, *rest)
    if isinstance(recipe, WordRecipe):
        from emg2speech_training.words.task import WordTask

        return WordTask(corpus, recipe, *rest)
    from emg2speech_training.ctc.decoder_task import DecoderTask
    from emg2speech_training.ctc.task import CtcTask

    return CtcTask(corpus, recipe, *rest) if isinstance(recipe, CtcRecipe) else DecoderTask(corpus, recipe, *rest)


@dataclass(frozen=True)
class _Trainer:
    model: nn.Module
    optimizer: torch.optim.Optimizer
    task: Task
    recipe: AnyRecipe
    place: Place

    def train(self, epoch: int) -> dict[str, float]:
        """One epoch. Returns the mean losses of this process's shards.

        A step is a fixed number of shards, each with its own seed and its own batch statistics. So its
        gradient is the same however many processes share them, and after a resume.
        """
        recipe = self.recipe
        place = self.place
        task = self.task
        rng = np.random.default_rng([recipe.seed, epoch])
        order = [task.training[index] for index in rng.permutation(len(task.training))]
        shards = task.shards(order, recipe.batch_frames // recipe.shards, rng)
        steps = math.ceil(len(shards) / recipe.shards)
        totals = Counter[str]()
        self.model.train()
        for step in tqdm(range(steps), unit="batch", leave=False, disable=bool(place.rank) or None):
            numbers = range(step * recipe.shards, (step + 1) * recipe.shards)
            frames = {n: sum(map(task.weight, shards[n % len(shards)])) for n in numbers}
            own = numbers[place.rank :: place.count]
            for number in own:
                # DistributedDataParallel averages over processes, once, after the last shard.
                with self.model.no_sync() if place.count > 1 and number != own[-1] else nullcontext():  # type: ignore[operator]
                    losses = self._losses(shards[number % len(shards)], epoch, number)
                    share = place.count * frames[number] / sum(frames.values())
                    (share * torch.stack(list(losses.values())).sum()).backward()
                totals.update({name: share * loss.item() / steps for name, loss in losses.items()})
            rate = recipe.learning_rate * rate_share(
                (epoch + (step + 0.5) / steps) / recipe.epochs, recipe.warmup_share
            )
            descend(self.optimizer, rate, recipe.max_gradient_norm)
        return dict(totals)

    def _losses(self, shard: Sequence[Any], epoch: int, number: int) -> Losses:
        rng = np.random.default_rng([self.recipe.seed, epoch, number + 1])
        torch.manual_seed(int(rng.integers(2**63)))
        losses: Losses = self.model(self.task.batch(shard, epoch, rng, self.place.device))
        return losses


def _optimizer(model: nn.Module, recipe: AnyRecipe) -> torch.optim.Optimizer:
    # Decay would pull norms, biases and Mamba's time constants away from their scale.
    groups: dict[bool, list[nn.Parameter]] = {True: [], False: []}
    matrices = []
    for name, parameter in model.named_parameters():
        if recipe.optimizer == "muon" and suits_muon(name, parameter):
            matrices.append(parameter)
        else:
            groups[parameter.ndim > 1 and not name.endswith("A_log")].append(parameter)
    adam = torch.optim.Adam(
        [{"params": group, "weight_decay": recipe.weight_decay if decays else 0.0} for decays, group in groups.items()],
        betas=recipe.betas,
        decoupled_weight_decay=recipe.optimizer != "adam",
        fused=True,
    )
    return WithMuon(adam, matrices, recipe.weight_decay) if matrices else adam


@torch.no_grad()
def _validate(task: Task, device: torch.device) -> dict[str, float]:
    task.objective.eval()
    totals = Counter[str]()
    weight = sum(map(task.weight, task.validation))
    for item in task.validation:
        losses = task.objective(task.batch([item], None, np.random.default_rng(0), device))
        totals.update({name: loss.item() * task.weight(item) / weight for name, loss in losses.items()})
    return dict(totals)
