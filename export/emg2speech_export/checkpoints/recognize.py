"""Tell what a checkpoint file is."""

from collections.abc import Iterable
from pathlib import Path

from emg2speech_export.checkpoints import gaddy, gowda, hub, own, tacotron, waveglow
from emg2speech_export.checkpoints.hifigan import MARKER_PREFIX, hifigan_from_dict
from emg2speech_export.checkpoints.own import VERSION_KEY, Checkpoint, CtcCheckpoint, DecoderCheckpoint
from emg2speech_export.checkpoints.state_dicts import load_content, plain_state
from emg2speech_export.checkpoints.weights import load_dict
from emg2speech_export.errors import CheckpointError
from emg2speech_export.models.hifigan import HifiGan
from emg2speech_export.models.light_vocoder import LightVocoder
from emg2speech_export.models.waveglow import WaveGlow


def load_encoder(
    path: Path, normalizers: Path | None = None, *, framing: str | None = None
) -> tuple[Checkpoint | CtcCheckpoint, bool]:
    """The checkpoint, and whether its input and preprocessing had to be assumed.

    `framing` is one of `gowda.FRAMINGS`. Only that state dict needs it, and any other checkpoint ignores it.
    """
    content = load_content(path)
    state = plain_state(content)
    if normalizers and (VERSION_KEY in content or gowda.MARKER_KEY in state):
        raise CheckpointError(f"{path} holds its own normalisers. Drop --normalizers.")
    if VERSION_KEY in content:
        return own.encoder_from_dict(content, path), False
    if _is_hifigan(state) or "generator" in content or waveglow.MARKER_KEY in state:
        raise CheckpointError(f"{path} is a vocoder. Give it as --vocoder, after the EMG model's checkpoint.")
    if gaddy.MARKER_KEY in state or "w_emb.weight" in state:
        return gaddy.from_state_dict(state, path, normalizers), True
    if gowda.MARKER_KEY in state:
        return gowda.from_state_dict(state, path, framing), True
    raise CheckpointError(
        f"{path} is neither Gaddy's state dict, nor the TDS encoder's, nor from emg2speech-train: "
        f"its keys begin {', '.join(list(state)[:3]) or 'with nothing'}. For a model of your own, give --module."
    )


def load_checkpoint(path: Path, normalizers: Path | None = None) -> tuple[Checkpoint, bool]:
    """The same, where only a model that predicts mels will do."""
    checkpoint, assumed = load_encoder(path, normalizers, framing=gowda.ANY_FRAMING)
    if not isinstance(checkpoint, Checkpoint):
        raise CheckpointError(f"{path} is a CTC model, but this needs one that predicts mels.")
    return checkpoint, assumed


def load_unit_decoder(path: Path) -> DecoderCheckpoint | tacotron.UnitTacotron:
    content = load_dict(path, with_settings_object=True)
    if VERSION_KEY in content:
        return DecoderCheckpoint.from_dict(content, path)
    if not {"hparams", "model_dict"} <= content.keys():
        raise CheckpointError(f"{path} is not a unit decoder: neither a Tacotron 2 nor from emg2speech-train decoder.")
    return tacotron.from_dict(content, path)


def load_vocoder(path: Path) -> HifiGan | LightVocoder | WaveGlow:
    if hub.is_on_hub(path):
        path = hub.downloaded(path)
    content = load_content(path)
    if VERSION_KEY in content:
        return own.vocoder_from_dict(content, path)
    generator = plain_state(content)
    if waveglow.MARKER_KEY in generator:
        return waveglow.from_state_dict(generator, path)
    if not _is_hifigan(generator) and not isinstance(content.get("generator"), dict):
        raise CheckpointError(
            f"{path} is not a vocoder: neither a HiFi-GAN 'generator', nor a WaveGlow, nor from emg2speech-train."
        )
    return hifigan_from_dict(generator, path)


def _is_hifigan(state: Iterable[str]) -> bool:
    return any(name.startswith(MARKER_PREFIX) for name in state)
