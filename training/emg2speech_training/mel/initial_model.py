"""The model that a run starts from: a new one, or a checkpoint adapted to a new corpus."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from emg2speech_export.checkpoints.own import Checkpoint
from emg2speech_export.models.config import EncoderConfig
from emg2speech_export.models.encoder import Encoder
from emg2speech_training.errors import TrainingError
from emg2speech_training.mel.features import Features, Stored
from emg2speech_training.mel_statistics import mel_statistics
from emg2speech_training.recipes import Recipe


def starting_point(
    features: Features, training: Sequence[Stored], recipe: Recipe, initial: Checkpoint | None
) -> Checkpoint:
    torch.manual_seed(recipe.seed)
    config = _regularised(initial.encoder.config, recipe.model) if initial else recipe.model
    if initial and config.channels != features.input.channels:
        raise TrainingError(
            f"The checkpoint reads {config.channels} channels, but the corpus has {features.input.channels}."
        )
    encoder = Encoder(replace(config, channels=features.input.channels, phones=len(features.phones)))
    mean, std = mel_statistics(features.load(stored).mel for stored in training)
    if initial:
        _take_weights(encoder, features.phones, initial)
    else:
        encoder.mel_std = std if recipe.mel_std == "corpus" else torch.tensor(recipe.mel_std)
    # Another day's microphone level moves the mean, so it always comes from this corpus.
    encoder.mel_mean = mean
    return Checkpoint(encoder, features.input, features.preprocessing, features.phones)


def _regularised(config: EncoderConfig, asked: EncoderConfig) -> EncoderConfig:
    """A checkpoint's sizes, with the recipe's dropout, and its filter bank's noise if both have one."""
    bank = config.filter_bank
    if bank and asked.filter_bank:
        bank = replace(bank, noise=asked.filter_bank.noise)
    return replace(config, dropout=asked.dropout, filter_bank=bank)


def _take_weights(encoder: Encoder, phones: Sequence[str], initial: Checkpoint) -> None:
    """All but the rows of phones that the checkpoint does not know by name."""
    weights = initial.encoder.state_dict()
    fresh = encoder.state_dict()
    for name in [name for name in fresh if "phone_head." in name]:
        rows = [
            weights[name][initial.phones.index(p)] if p in initial.phones else fresh[name][i]
            for i, p in enumerate(phones)
        ]
        weights[name] = torch.stack(rows)
    encoder.load_state_dict(weights)
