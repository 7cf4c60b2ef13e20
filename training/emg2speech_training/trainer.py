"""Fit an encoder to a corpus, resumably, in one process or in several."""

import math
import shlex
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

from emg2speech_export.checkpoints.own import Checkpoint
from emg2speech_export.checkpoints.recognize import load_checkpoint
from emg2speech_training import processes, runs
from emg2speech_training.augmentation import augment
from emg2speech_training.batches import group, pack
from emg2speech_training.corpus import Corpus
from emg2speech_training.errors import CorpusError, TrainingError
from emg2speech_training.features import Features, Stored, extract
from emg2speech_training.losses import Objective
from emg2speech_training.recipe import Recipe
from emg2speech_training.starting import starting_point


def fit(
    corpus: Corpus, recipe: Recipe, run: Path, *, initial: Path | None = None, log: Callable[[str], None] = print
) -> Path:
    """Train, or carry on from `run/last.pt`. Returns the checkpoint with the lowest validation loss."""
    with processes.joined() as place:
        if recipe.shards % place.count:
            raise TrainingError(
                f"{place.count} processes cannot share {recipe.shards} shards. Set the recipe's shards."
            )
        start = load_checkpoint(initial)[0] if initial else None
        identity, saved = runs.resume(run / "last.pt", recipe, corpus.rig, corpus.utterances, initial)
        if not saved and (run / "best.pt").exists():
            raise TrainingError(f"{run} has a best.pt but no last.pt to resume from. Name a new folder.")
        causal = (start.encoder.config if start else recipe.model).causal
        with place.first_goes_first():
            features = extract(corpus, run / "features", causal=causal, with_silent=recipe.silent)
        training, validation = _split(features.utterances, recipe)
        checkpoint = Checkpoint.from_dict(saved, run) if saved else starting_point(features, training, recipe, start)
        objective = Objective(checkpoint.encoder, recipe).to(place.device)
        model = DistributedDataParallel(objective) if place.count > 1 else objective
        trainer = _Trainer(model, _optimizer(objective, recipe), features, recipe, place)
        state: dict[str, Any] = saved["training"] if saved else {"identity": identity, "epochs": 0, "best": math.inf}
        if saved:
            trainer.optimizer.load_state_dict(state["optimizer"])

        def save_last() -> None:
            checkpoint.save(run / "last.pt", training=state | {"optimizer": trainer.optimizer.state_dict()})

        if place.rank:
            for epoch in range(state["epochs"], recipe.epochs):
                trainer.train(training, epoch)
            return run / "best.pt"
        save_last()
        log(
            f"{sum(p.numel() for p in objective.parameters()):,} parameters; {len(training)} training and "
            f"{len(validation)} validation utterances; {state['epochs']} of {recipe.epochs} epochs done."
        )
        with SummaryWriter(run / "curves", purge_step=state["epochs"] + 1) as curves:
            for epoch in range(state["epochs"], recipe.epochs):
                started, losses = time.monotonic(), {"training": trainer.train(training, epoch)}
                losses["validation"] = scores = _validate(objective, features, validation, place.device)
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
        log(f"Done. Next: emg2speech-export {shlex.quote(str(run / 'best.pt'))} -o BUNDLE")
    return run / "best.pt"


@dataclass(frozen=True)
class _Trainer:
    model: nn.Module
    optimizer: torch.optim.Optimizer
    features: Features
    recipe: Recipe
    place: processes.Place

    def train(self, utterances: Sequence[Stored], epoch: int) -> dict[str, float]:
        """One epoch. Returns the mean losses of this process's shards.

        A step is a fixed number of shards, each with its own seed and its own batch statistics. So its
        gradient is the same however many processes share them, and after a resume.
        """
        recipe, place = self.recipe, self.place
        order = np.random.default_rng([recipe.seed, epoch]).permutation(len(utterances))
        shards = list(group([utterances[index] for index in order], recipe.batch_frames // recipe.shards))
        steps, totals = math.ceil(len(shards) / recipe.shards), Counter[str]()
        self.model.train()
        for step in tqdm(range(steps), unit="batch", leave=False, disable=bool(place.rank) or None):
            numbers = range(step * recipe.shards, (step + 1) * recipe.shards)
            frames = {n: sum(stored.target_frames for stored in shards[n % len(shards)]) for n in numbers}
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

    def _losses(self, shard: Sequence[Stored], epoch: int, number: int) -> dict[str, torch.Tensor]:
        rng = np.random.default_rng([self.recipe.seed, epoch, number + 1])
        torch.manual_seed(int(rng.integers(2**63)))
        examples = [augment(self.features.load(stored), self.recipe, rng) for stored in shard]
        batch = pack(examples, self.recipe.row_frames, self.place.device)
        losses: dict[str, torch.Tensor] = self.model(batch, with_chaos=epoch + 1 >= self.recipe.chaos_from_epoch)
        return losses


def _split(utterances: Sequence[Stored], recipe: Recipe) -> tuple[list[Stored], list[Stored]]:
    held_out = {stored.utterance.key for stored in utterances if stored.utterance.split == "validation"}
    if not held_out:
        # Whole sentences are held out, since a corpus may say one several times.
        keys = np.random.default_rng(recipe.seed).permutation(sorted({stored.utterance.key for stored in utterances}))
        held_out = set(keys[: math.ceil(recipe.validation_share * len(keys))])
    training = [stored for stored in utterances if stored.utterance.key not in held_out]
    if not training:
        raise CorpusError("Training needs at least two different sentences, to validate on one of them.")
    return training, [stored for stored in utterances if stored.utterance.key in held_out]


def _optimizer(model: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    # Decay would pull norms, biases and Mamba's time constants away from their scale.
    groups: dict[bool, list[nn.Parameter]] = {True: [], False: []}
    for name, parameter in model.named_parameters():
        groups[parameter.ndim > 1 and not name.endswith("A_log")].append(parameter)
    return torch.optim.AdamW(
        [{"params": group, "weight_decay": recipe.weight_decay * decays} for decays, group in groups.items()],
        fused=True,
    )


@torch.no_grad()
def _validate(
    objective: Objective, features: Features, utterances: Sequence[Stored], device: torch.device
) -> dict[str, float]:
    """Each utterance in one piece, as it will be spoken. Without the chaos losses, so that all epochs compare."""
    objective.eval()
    totals, frames = Counter[str](), sum(stored.target_frames for stored in utterances)
    for stored in utterances:
        losses = objective(pack([features.load(stored)], stored.frames, device), with_chaos=False)
        totals.update({name: loss.item() * stored.target_frames / frames for name, loss in losses.items()})
    return dict(totals)
