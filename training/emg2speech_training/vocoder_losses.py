"""What the light vocoder learns from: spectra, and the tracked pitch. No discriminator, so a CPU is enough."""

import torch
from torch import Tensor
from torch.nn import functional

from emg2speech import mel
from emg2speech_export.models.carry import Carry, Frames
from emg2speech_export.models.light_vocoder import LightVocoder

_PITCH_SPREAD = 0.015  # Of the target distribution, in natural-log units.
_WARM_UP_FRAMES = 3  # A crop starts from silence, which its target does not.


def vocoder_losses(vocoder: LightVocoder, log_mel: Tensor, pitch_hz: Tensor, audio: Tensor) -> dict[str, Tensor]:
    """(batch, frames, ...) each. `pitch_hz` is 0 where there is no voice."""
    predicted = vocoder.predict(Frames.of(log_mel), Carry(), pitch_hz)
    voiced = (pitch_hz > 0).float()
    target = (-0.5 * ((pitch_hz.clamp(min=1).log() - vocoder.log_pitches) / _PITCH_SPREAD).square()).softmax(2)
    pitch = -(target * predicted.pitch_logits.log_softmax(2) * voiced).sum() / voiced.sum().clamp(min=1)
    found, wanted = (samples[:, _WARM_UP_FRAMES:].flatten(1) for samples in (predicted.audio, audio))
    return {
        "spectrum": _spectral_distance(found, wanted),
        "pitch": 0.2 * pitch,
        "voicing": 0.1 * functional.binary_cross_entropy_with_logits(predicted.voicing_logit, voiced),
    }


def _spectral_distance(found: Tensor, wanted: Tensor) -> Tensor:
    total = found.new_zeros(())
    for size, hop in ((1024, 256), (512, 192)):
        bank = torch.from_numpy(mel.filterbank()[:: mel.FFT_SIZE // size]).to(found.device)
        ours, theirs = (_power(samples, size, hop) for samples in (found, wanted))
        bands = [(power @ bank + 1e-7) for power in (ours, theirs)]
        total = total + 0.25 * (bands[0].log() - bands[1].log()).abs().mean()
        # Loudness grows about as the fourth root of power, which stresses what is heard over what is faint.
        total = total + 3 * (bands[0].sqrt().sqrt() - bands[1].sqrt().sqrt()).abs().mean()
        total = total + (ours.sqrt().sqrt() - theirs.sqrt().sqrt()).abs().mean()
    return total


def _power(samples: Tensor, size: int, hop: int) -> Tensor:
    spectrum = torch.fft.rfft(samples.unfold(1, size, hop) * torch.hann_window(size, device=samples.device))
    power: Tensor = spectrum.real.square() + spectrum.imag.square() + 1e-9
    return power
