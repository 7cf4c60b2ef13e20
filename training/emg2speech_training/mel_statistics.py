"""How a model that predicts mels normalises them."""

from collections.abc import Iterable

import numpy as np
import torch

from emg2speech.arrays import Float32


def mel_statistics(mels: Iterable[Float32]) -> tuple[torch.Tensor, torch.Tensor]:
    """Each bin's mean, and one standard deviation for all."""
    sums = np.zeros(())
    for log_mel in mels:
        sums = sums + np.stack([(log_mel.astype(np.float64) ** power).sum(axis=0) for power in range(3)])
    _, mean, square = sums / sums[0]
    return torch.tensor(mean).float(), torch.tensor(np.sqrt(max(square.mean() - mean.mean() ** 2, 1e-6))).float()
