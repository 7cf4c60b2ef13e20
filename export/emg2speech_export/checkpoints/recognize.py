"""Tell what a checkpoint file is."""

from pathlib import Path

from emg2speech_export.checkpoints import gaddy
from emg2speech_export.checkpoints.hifigan import hifigan_from_dict
from emg2speech_export.checkpoints.own import VERSION_KEY, Checkpoint, vocoder_from_dict
from emg2speech_export.checkpoints.weights import load_dict
from emg2speech_export.errors import CheckpointError
from emg2speech_export.models.hifigan import HifiGan
from emg2speech_export.models.light_vocoder import LightVocoder


def load_checkpoint(path: Path, normalizers: Path | None = None) -> tuple[Checkpoint, bool]:
    """The checkpoint, and whether its input and preprocessing had to be assumed."""
    content = load_dict(path)
    if VERSION_KEY in content:
        if normalizers:
            raise CheckpointError(f"{path} holds its own normalisers. Drop --normalizers.")
        return Checkpoint.from_dict(content, path), False
    # DistributedDataParallel puts this before every name.
    state = {name.removeprefix("module."): value for name, value in content.items()}
    if gaddy.MARKER_KEY in state or "w_emb.weight" in state:
        return gaddy.from_state_dict(state, path, normalizers), True
    if "generator" in content:
        raise CheckpointError(f"{path} is a vocoder. Give it as --vocoder, after the EMG model's checkpoint.")
    raise CheckpointError(
        f"{path} is neither Gaddy's state dict nor from emg2speech-train: "
        f"its keys begin {', '.join(list(content)[:3]) or 'with nothing'}."
    )


def load_vocoder(path: Path) -> HifiGan | LightVocoder:
    content = load_dict(path)
    if VERSION_KEY in content:
        return vocoder_from_dict(content, path)
    if not isinstance(generator := content.get("generator"), dict):
        raise CheckpointError(f"{path} is not a vocoder: neither a HiFi-GAN 'generator' nor from emg2speech-train.")
    return hifigan_from_dict(generator, path)
