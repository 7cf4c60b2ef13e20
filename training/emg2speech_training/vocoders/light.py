"""What the light vocoder learns from: spectra, and the tracked pitch. No discriminator, so a CPU is enough."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from emg2speech import mel
from emg2speech_export.checkpoints.own import save_vocoder, vocoder_from_dict
from emg2speech_export.models.layers.carry import Carry, Frames
from emg2speech_export.models.light_vocoder import LightVocoder, LightVocoderConfig
from emg2speech_training.loop.descent import descend, rate_share
from emg2speech_training.vocoders.spectra import power

_LEARNING_RATE = 4e-3
_WARMUP_SHARE = 0.02
_NOISE_LOOP_SPEED_UP = 5  # Its values are many times larger than a weight.
_PITCH_SPREAD = 0.015  # Of the target distribution, in natural-log units.
_WARM_UP_FRAMES = 3  # A crop starts from silence, which its target does not.


class LightTrainee:
    rows = 12
    row_frames = 51
    predicted_rows = 3

    def __init__(self, saved: dict[str, Any] | None, path: Path, device: torch.device) -> None:
        vocoder = vocoder_from_dict(saved, path) if saved else LightVocoder(LightVocoderConfig())
        self._vocoder = vocoder.to(device).train()
        loop = vocoder.noise.loop
        weights = [parameter for parameter in vocoder.parameters() if parameter is not loop]
        groups: list[dict[str, Any]] = [{"params": weights}, {"params": [loop], "speed": _NOISE_LOOP_SPEED_UP}]
        self._optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
        if saved:
            self._optimizer.load_state_dict(saved["training"]["optimizer"])

    def step(self, log_mel: Tensor, pitch_hz: Tensor, audio: Tensor, progress: float) -> float:
        loss = _loss(self._vocoder, log_mel, pitch_hz, audio)
        loss.backward()
        descend(self._optimizer, _LEARNING_RATE * rate_share(progress, _WARMUP_SHARE), 1.0)
        return loss.item()

    def save(self, path: Path, training: dict[str, Any]) -> None:
        save_vocoder(self._vocoder, path, training=training | {"optimizer": self._optimizer.state_dict()})


def _loss(vocoder: LightVocoder, log_mel: Tensor, pitch_hz: Tensor, audio: Tensor) -> Tensor:
    predicted = vocoder.predict(Frames.of(log_mel), Carry(), pitch_hz)
    voiced = (pitch_hz > 0).float()
    target = (-0.5 * ((pitch_hz.clamp(min=1).log() - vocoder.log_pitches) / _PITCH_SPREAD).square()).softmax(2)
    pitch = -(target * predicted.pitch_logits.log_softmax(2) * voiced).sum() / voiced.sum().clamp(min=1)
    found, wanted = (samples[:, _WARM_UP_FRAMES:].flatten(1) for samples in (predicted.audio, audio))
    voicing = functional.binary_cross_entropy_with_logits(predicted.voicing_logit, voiced)
    return _spectral_distance(found, wanted) + 0.2 * pitch + 0.1 * voicing


def _spectral_distance(found: Tensor, wanted: Tensor) -> Tensor:
    total = found.new_zeros(())
    for size, hop in ((1024, 256), (512, 192)):
        bank = torch.from_numpy(mel.filterbank()[:: mel.FFT_SIZE // size]).to(found.device)
        ours, theirs = (power(samples, size, hop) for samples in (found, wanted))
        bands = [spectrum @ bank + 1e-7 for spectrum in (ours, theirs)]
        total = total + 0.25 * (bands[0].log() - bands[1].log()).abs().mean()
        # Loudness grows about as the fourth root of power, which stresses what is heard over what is faint.
        total = total + 3 * (bands[0].sqrt().sqrt() - bands[1].sqrt().sqrt()).abs().mean()
        total = total + (ours.sqrt().sqrt() - theirs.sqrt().sqrt()).abs().mean()
    return total
