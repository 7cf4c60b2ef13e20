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

from emg2speech_training import processes, runs
from emg2speech_training.corpus import Corpus
from emg2speech_training.courses import Course, Losses
from emg2speech_training.errors import TrainingError
from emg2speech_training.recipe import AnyRecipe, CtcRecipe, Recipe


def fit(
    corpus: Corpus, recipe: AnyRecipe, run: Path, *, initial: Path | None = None, log: Callable[[str], None] = print
) -> Path:
    """Train, or carry on from `run/last.pt`. Returns the checkpoint with the lowest validation loss.

    `initial` is the model to fine-tune or, for a unit decoder, its encoder.
    """
    with processes.joined() as place:
        if recipe.shards % place.count:
            raise TrainingError(
                f"{place.count} processes cannot share {recipe.shards} shards. Set the recipe's shards."
            )
        identity, saved = runs.resume(run / "last.pt", recipe, corpus.rig, corpus.utterances, initial)
        if not saved and (run / "best.pt").exists():
            raise TrainingError(f"{run} has a best.pt but no last.pt to resume from. Name a new folder.")
        with place.first_goes_first():
            course = _course(corpus, recipe, initial, run, saved)
        checkpoint, objective = course.checkpoint, course.objective.to(place.device)
        model = DistributedDataParallel(objective) if place.count > 1 else objective
        trainer = _Trainer(model, _optimizer(objective, recipe), course, recipe, place)
        state: dict[str, Any] = saved["training"] if saved else {"identity": identity, "epochs": 0, "best": math.inf}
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
            f"{sum(p.numel() for p in objective.parameters()):,} parameters; {len(course.training)} training and "
            f"{len(course.validation)} validation utterances; {state['epochs']} of {recipe.epochs} epochs done."
        )
        with SummaryWriter(run / "curves", purge_step=state["epochs"] + 1) as curves:
            for epoch in range(state["epochs"], recipe.epochs):
                started, losses = time.monotonic(), {"training": trainer.train(epoch)}
                losses["validation"] = scores = _validate(course, place.device)
                if (score := sum(scores.values())) < state["best"]:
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


def _course(corpus: Corpus, recipe: AnyRecipe, *rest: Any) -> Course:
    # Each brings slow imports that the others do not need.
    if isinstance(recipe, Recipe):
        from emg2speech_training.mel_course import MelCourse

        return MelCourse(corpus, recipe, *rest)
    from emg2speech_training.ctc.course import CtcCourse
    from emg2speech_training.ctc.decoder_course import DecoderCourse

    return CtcCourse(corpus, recipe, *rest) if isinstance(recipe, CtcRecipe) else DecoderCourse(corpus, recipe, *rest)


@dataclass(frozen=True)
class _Trainer:
    model: nn.Module
    optimizer: torch.optim.Optimizer
    course: Course
    recipe: AnyRecipe
    place: processes.Place

    def train(self, epoch: int) -> dict[str, float]:
        """One epoch. Returns the mean losses of this process's shards.

        A step is a fixed number of shards, each with its own seed and its own batch statistics. So its
        gradient is the same however many processes share them, and after a resume.
        """
        recipe, place, course = self.recipe, self.place, self.course
        rng = np.random.default_rng([recipe.seed, epoch])
        order = [course.training[index] for index in rng.permutation(len(course.training))]
        shards = course.shards(order, recipe.batch_frames // recipe.shards, rng)
        steps, totals = math.ceil(len(shards) / recipe.shards), Counter[str]()
        self.model.train()
        for step in tqdm(range(steps), unit="batch", leave=False, disable=bool(place.rank) or None):
            numbers = range(step * recipe.shards, (step + 1) * recipe.shards)
            frames = {n: sum(map(course.weight, shards[n % len(shards)])) for n in numbers}
            for number in (own := numbers[place.rank :: place.count]):
                # DistributedDataParallel averages over processes, once, after the last shard.
                with self.model.no_sync() if place.count > 1 and number != own[-1] else nullcontext():  # type: ignore[operator]
                    losses = self._losses(shards[number % len(shards)], epoch, number)
                    share = place.count * frames[number] / sum(frames.values())
                    (share * torch.stack(list(losses.values())).sum()).backward()
                totals.update({name: share * loss.item() / steps for name, loss in losses.items()})
            rate = recipe.learning_rate * runs.rate_share(
                (epoch + (step + 0.5) / steps) / recipe.epochs, recipe.warmup_share
            )
            runs.descend(self.optimizer, rate, recipe.max_gradient_norm)
        return dict(totals)

    def _losses(self, shard: Sequence[Any], epoch: int, number: int) -> Losses:
        rng = np.random.default_rng([self.recipe.seed, epoch, number + 1])
        torch.manual_seed(int(rng.integers(2**63)))
        losses: Losses = self.model(self.course.batch(shard, epoch, rng, self.place.device))
        return losses


def _optimizer(model: nn.Module, recipe: AnyRecipe) -> torch.optim.Optimizer:
    # Decay would pull norms, biases and Mamba's time constants away from their scale.
    groups: dict[bool, list[nn.Parameter]] = {True: [], False: []}
    for name, parameter in model.named_parameters():
        groups[parameter.ndim > 1 and not name.endswith("A_log")].append(parameter)
    return torch.optim.AdamW(
        [{"params": group, "weight_decay": recipe.weight_decay * decays} for decays, group in groups.items()],
        fused=True,
    )


@torch.no_grad()
def _validate(course: Course, device: torch.device) -> dict[str, float]:
    course.objective.eval()
    totals, weight = Counter[str](), sum(map(course.weight, course.validation))
    for item in course.validation:
        losses = course.objective(course.batch([item], None, np.random.default_rng(0), device))
        totals.update({name: loss.item() * course.weight(item) / weight for name, loss in losses.items()})
    return dict(totals)
