"""The papers' losses. A silent utterance's frames are first warped onto those of its voiced twin."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from emg2speech_export.models.encoder import Encoder, Network
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_training.dtw import warp
from emg2speech_training.loop.precision import has_bf16
from emg2speech_training.mel import chaos
from emg2speech_training.mel.batches import Batch
from emg2speech_training.mel.features import NO_PHONE
from emg2speech_training.recipes import Recipe


class Objective(nn.Module):
    def __init__(self, encoder: Encoder, recipe: Recipe) -> None:
        super().__init__()
        self.encoder = encoder
        self._recipe = recipe

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Each loss, weighted, as its mean over the batch's target frames.

        Each member learns alone, so that their mistakes differ. Validation judges their mean, which is what speaks.
        """
        outputs = [self._outputs(member, batch) for member in self.encoder.members]
        if not self.training:
            return self._losses(torch.stack(outputs).mean(0), batch)
        losses = [self._losses(own, batch) for own in outputs]
        return {name: torch.stack([own[name] for own in losses]).mean() for name in losses[0]}

    def _outputs(self, member: Network, batch: Batch) -> Tensor:
        """Each real frame's normalised mel, and then its phones' logits."""
        device = batch.emg.device
        with torch.autocast(device.type, torch.bfloat16, self._recipe.mixed_precision and has_bf16(device)):
            features = member.features(Frames.of(batch.emg), Carry()).values
        features = features.flatten(0, 1)[: sum(batch.emg_frames)].to(self.encoder.mel_std.dtype)
        return torch.cat([member.mel_head(features), member.phone_head(features)], dim=1)

    def _losses(self, outputs: Tensor, batch: Batch) -> dict[str, Tensor]:
        recipe = self._recipe
        target = (batch.mel - self.encoder.mel_mean) / self.encoder.mel_std
        mels, logits = outputs.tensor_split([target.shape[2]], dim=1)
        outputs = torch.cat([mels, logits.log_softmax(1)], dim=1)
        aligned = self._aligned(pad_sequence(list(outputs.split(batch.emg_frames)), batch_first=True), target, batch)
        predicted, log_probabilities = aligned.tensor_split([target.shape[2]], dim=2)

        lengths = batch.target_frames
        real = torch.arange(target.shape[1], device=target.device) < lengths[:, None]
        phone = functional.nll_loss(
            log_probabilities.flatten(0, 1), batch.phones.flatten(), ignore_index=NO_PHONE, reduction="sum"
        )
        sums = {"distance": ((predicted - target).norm(dim=2) * real).sum(), "phone": recipe.phone_weight * phone}
        for name, weight, statistic in (
            ("lyapunov", recipe.lyapunov_weight, chaos.lyapunov_exponent),
            ("dfa", recipe.dfa_weight, chaos.dfa_exponents),
        ):
            if batch.with_chaos and weight:
                found, defined = statistic(predicted, lengths)
                wanted, _ = statistic(target, lengths)
                errors = (found - wanted).abs().reshape(len(lengths), -1).mean(1)
                sums[name] = weight * (errors * defined * lengths).sum()
        return {name: total / lengths.sum() for name, total in sums.items()}

    def _aligned(self, outputs: Tensor, target: Tensor, batch: Batch) -> Tensor:
        """One predicted frame for each target frame."""
        silent = batch.silent
        if not silent:
            return outputs
        index = (
            torch.arange(target.shape[1], device=target.device).clamp(max=outputs.shape[1] - 1).repeat(len(target), 1)
        )
        predicted, log_probabilities = outputs.detach()[silent].tensor_split([target.shape[2]], dim=2)
        phones = batch.phones[silent, :, None]
        likelihoods = log_probabilities.mT.gather(1, phones.clamp(min=0).expand(-1, -1, outputs.shape[1]))
        phone_costs = -self._recipe.phone_weight * likelihoods * (phones != NO_PHONE)
        costs = torch.cdist(target[silent], predicted) + phone_costs
        index[silent] = warp(costs, batch.target_frames[silent], index.new_tensor(batch.emg_frames)[silent])
        return outputs.gather(1, index[:, :, None].expand(-1, -1, outputs.shape[2]))
