"""Fine-tune a HiFi-GAN generator against its discriminators, with the authors' losses and settings."""

from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import Tensor

from emg2speech import mel
from emg2speech.storage import write_whole
from emg2speech_export.checkpoints.hifigan import MEL_SETTINGS, hifigan_from_dict
from emg2speech_export.checkpoints.recognize import load_vocoder
from emg2speech_export.checkpoints.weights import save_dict
from emg2speech_export.models.hifigan import HifiGan
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_training.errors import TrainingError
from emg2speech_training.loop.descent import descend
from emg2speech_training.vocoders.discriminators import Discriminators
from emg2speech_training.vocoders.spectra import power

_LEARNING_RATE = 2e-4
_BETAS = (0.8, 0.99)
_MEL_WEIGHT = 45
_FEATURE_WEIGHT = 2
# The discriminators start untrained, and their first advice would only damage the generator.
_HEAD_START_SHARE = 0.05


class HifiGanTrainee:
    rows = 16
    row_frames = 32
    predicted_rows = 16

    def __init__(self, start: Path, saved: dict[str, Any] | None, path: Path, device: torch.device) -> None:
        generator = hifigan_from_dict(saved["generator"], path) if saved else load_vocoder(start)
        if not isinstance(generator, HifiGan):
            raise TrainingError(f"{start} is not a HiFi-GAN generator.")
        self._generator = generator.to(device).train()
        self._critics = Discriminators().to(device)
        self._optimizers = [
            torch.optim.AdamW(m.parameters(), betas=_BETAS, fused=True) for m in (generator, self._critics)
        ]
        if saved:
            self._critics.load_state_dict(saved["training"]["discriminators"])
            for optimizer, state in zip(self._optimizers, saved["training"]["optimizers"], strict=True):
                optimizer.load_state_dict(state)

    def step(self, log_mel: Tensor, pitch_hz: Tensor, audio: Tensor, progress: float) -> float:
        """Returns the log-mel error."""
        real = audio.flatten(1)
        made = self._generator(Frames.of(log_mel), Carry()).values.flatten(1)
        for layers in self._critics.requires_grad_(True)(torch.cat([real, made.detach()])):
            of_real, of_made = layers[-1].chunk(2)
            ((1 - of_real).square().mean() + of_made.square().mean()).backward()
        descend(self._optimizers[1], _LEARNING_RATE)

        error = (_log_mel(made) - _log_mel(real)).abs().mean()
        loss = _MEL_WEIGHT * error
        if progress >= _HEAD_START_SHARE:
            self._critics.requires_grad_(False)
            for theirs, ours in zip(self._critics(real), self._critics(made), strict=True):
                matching = torch.stack([(a - b).abs().mean() for a, b in zip(theirs, ours, strict=True)]).sum()
                loss = loss + (1 - ours[-1]).square().mean() + _FEATURE_WEIGHT * matching
        loss.backward()
        descend(self._optimizers[0], _LEARNING_RATE)
        return error.item()

    def save(self, path: Path, training: dict[str, Any]) -> None:
        """In the authors' layout, with weight norm folded."""
        training |= {
            "discriminators": self._critics.state_dict(),
            "optimizers": [o.state_dict() for o in self._optimizers],
        }
        write_whole(
            path.with_name("config.json"),
            msgspec.json.encode(msgspec.to_builtins(self._generator.config) | MEL_SETTINGS),
        )
        save_dict({"generator": self._generator.state_dict(), "training": training}, path)


def _log_mel(samples: Tensor) -> Tensor:
    bank = torch.from_numpy(mel.filterbank()).to(samples.device)
    return (power(samples, mel.FFT_SIZE, mel.HOP).sqrt() @ bank).clamp(min=1e-5).log()
