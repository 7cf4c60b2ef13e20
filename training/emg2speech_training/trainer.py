"""Fit an encoder to a corpus, resumably."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from emg2speech_export.checkpoints.own import Checkpoint
from emg2speech_export.models.encoder import Encoder
from emg2speech_training import runs
from emg2speech_training.batches import augment, group, pack
from emg2speech_training.corpus import Corpus
from emg2speech_training.errors import CorpusError, TrainingError
from emg2speech_training.features import Example, Features, extract
from emg2speech_training.losses import frame_losses
from emg2speech_training.recipe import Recipe


def fit(corpus: Corpus, recipe: Recipe, run: Path, *, log: Callable[[str], None] = print) -> Path:
    """Train, or carry on from `run/last.pt`. Returns the checkpoint with the lowest validation loss."""
    best_path, last_path = run / "best.pt", run / "last.pt"
    identity, saved = runs.resume(last_path, recipe, corpus.rig, corpus.utterances)
    if not saved and best_path.exists():
        raise TrainingError(f"{run} has a best.pt but no last.pt to resume from. Name a new folder.")

    features = extract(corpus, causal=recipe.model.causal)
    training, validation = _split(features.examples, recipe)
    checkpoint = Checkpoint.from_dict(saved, last_path) if saved else _untrained(features, training, recipe)
    encoder = checkpoint.encoder.to(runs.training_device())
    optimizer = _optimizer(encoder, recipe)
    done, best = 0, math.inf

    def save_last() -> None:
        state = {"identity": identity, "epochs": done, "best": best, "optimizer": optimizer.state_dict()}
        checkpoint.save(last_path, training=state)

    if saved:
        done, best = saved["training"]["epochs"], saved["training"]["best"]
        optimizer.load_state_dict(saved["training"]["optimizer"])
    else:
        save_last()
    log(
        f"{sum(p.numel() for p in encoder.parameters()):,} parameters; {len(training)} training and "
        f"{len(validation)} validation utterances; {done} of {recipe.epochs} epochs done."
    )
    while done < recipe.epochs:
        started = time.monotonic()
        loss = _train_epoch(encoder, optimizer, training, recipe, done)
        distance, phone = _validate(encoder, validation)
        done += 1
        if (score := distance + recipe.phone_weight * phone) < best:
            best = score
            checkpoint.save(best_path)
        save_last()
        log(
            f"Epoch {done}: loss {loss:.3f}; validation distance {distance:.3f}, phone {phone:.3f}; "
            f"{time.monotonic() - started:.0f} s"
        )
    return best_path


def _split(examples: Sequence[Example], recipe: Recipe) -> tuple[list[Example], list[Example]]:
    held_out = {index for index, example in enumerate(examples) if example.utterance.split == "validation"}
    if not held_out:
        # Whole sentences are held out, since a corpus may say one several times.
        keys = [example.utterance.text.casefold() or example.utterance.emg for example in examples]
        shuffled = np.random.default_rng(recipe.seed).permutation(sorted(set(keys)))
        chosen = set(shuffled[: math.ceil(recipe.validation_share * len(shuffled))])
        held_out = {index for index, key in enumerate(keys) if key in chosen}
    if len(held_out) == len(examples):
        raise CorpusError("Training needs at least two different sentences, to validate on one of them.")
    return [e for i, e in enumerate(examples) if i not in held_out], [examples[i] for i in sorted(held_out)]


def _untrained(features: Features, training: Sequence[Example], recipe: Recipe) -> Checkpoint:
    torch.manual_seed(recipe.seed)
    config = replace(recipe.model, channels=features.input.channels, phones=len(features.phones))
    encoder = Encoder(config)
    mels = torch.from_numpy(np.concatenate([example.mel for example in training]))
    encoder.mel_mean, encoder.mel_std = mels.mean(0), mels.std()
    return Checkpoint(encoder, features.input, features.preprocessing, features.phones)


def _optimizer(encoder: Encoder, recipe: Recipe) -> torch.optim.Optimizer:
    # Decay would pull norms, biases and Mamba's time constants away from their scale.
    groups: dict[bool, list[torch.nn.Parameter]] = {True: [], False: []}
    for name, parameter in encoder.named_parameters():
        groups[parameter.ndim > 1 and not name.endswith("A_log")].append(parameter)
    return torch.optim.AdamW(
        [{"params": group, "weight_decay": recipe.weight_decay * decays} for decays, group in groups.items()],
        fused=True,
    )


def _train_epoch(
    encoder: Encoder,
    optimizer: torch.optim.Optimizer,
    examples: Sequence[Example],
    recipe: Recipe,
    epoch: int,
) -> float:
    # Each epoch has its own seed, so a resumed run draws what an unbroken one would.
    rng = np.random.default_rng([recipe.seed, epoch])
    torch.manual_seed(int(rng.integers(2**63)))
    groups = list(group([examples[index] for index in rng.permutation(len(examples))], recipe.batch_frames))
    encoder.train()
    total = 0.0
    for step, members in enumerate(tqdm(groups, unit="batch", leave=False, disable=None)):
        progress = (epoch + (step + 0.5) / len(groups)) / recipe.epochs
        rate = runs.rate_share(progress, recipe.warmup_share)
        for parameters in optimizer.param_groups:
            parameters["lr"] = recipe.learning_rate * rate
        varied = [
            replace(member, emg=augment(member.emg, recipe.max_shift, recipe.gain_jitter, rng)) for member in members
        ]
        batch = pack(varied, recipe.row_frames, encoder.mel_mean.device)
        loss = frame_losses(encoder, batch).total(recipe.phone_weight)
        total += runs.descend(loss, encoder, optimizer, recipe.max_gradient_norm)
    return total / len(groups)


@torch.no_grad()
def _validate(encoder: Encoder, examples: Sequence[Example]) -> tuple[float, float]:
    """The mean distance and phone loss, each utterance in one piece as it will be spoken."""
    encoder.eval()
    lengths = [len(example.mel) for example in examples]
    losses = [
        [loss.item() for loss in frame_losses(encoder, pack([example], length, encoder.mel_mean.device))]
        for example, length in zip(examples, lengths, strict=True)
    ]
    distance, phone = np.average(losses, axis=0, weights=lengths)
    return float(distance), float(phone)
