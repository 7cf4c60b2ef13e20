"""Gaddy and Klein's loss for voiced utterances."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from emg2speech_export.models.carry import Carry, Frames
from emg2speech_export.models.encoder import Encoder
from emg2speech_training.batches import Batch
from emg2speech_training.features import NO_PHONE


class Losses(NamedTuple):
    """Means over the real frames."""

    distance: Tensor  # Euclidean, between normalised mels.
    phone: Tensor  # Cross-entropy.

    def total(self, phone_weight: float) -> Tensor:
        return self.distance + phone_weight * self.phone


def frame_losses(encoder: Encoder, batch: Batch) -> Losses:
    features = encoder.features(Frames.of(batch.emg, batch.mask), Carry()).values
    target = (batch.mel - encoder.mel_mean) / encoder.mel_std
    distance = (encoder.mel_head(features) - target).norm(dim=2) * batch.mask
    phone = functional.cross_entropy(
        encoder.phone_head(features).flatten(0, 1),
        batch.phones.flatten(),
        ignore_index=NO_PHONE,
        reduction="sum",
    )
    frames = batch.mask.sum()
    return Losses(distance.sum() / frames, phone / frames)
