"""Whether a recipe's `mixed_precision` applies on this device."""

import torch

from emg2speech_engines.fused.processor import host


def has_bf16(device: torch.device) -> bool:
    """A processor without it would imitate it, far more slowly than it computes in fp32."""
    processor = host()
    return device.type != "cpu" or bool(processor and processor.has_bf16)
