"""Export a module of your own and speak with it: python examples/own_model.py OUTPUT_FOLDER

This one is untrained, so it only makes noise. Any `mamba_ssm.Mamba` blocks inside would be exported too.
"""

import sys
from pathlib import Path

from torch import nn

from emg2speech import Synthesizer
from emg2speech_export import InputSpec, Preprocessing, export


class MyModel(nn.Module):
    """(batch, samples, channels) at 689 Hz to (batch, frames, 80)."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(8, 64, 16, stride=8, padding=4), nn.GELU(), nn.Conv1d(64, 80, 5, padding=2)
        )

    def forward(self, emg):
        return self.layers(emg.transpose(1, 2)).transpose(1, 2)


recording = Path(__file__).with_name("hello.npy")
bundle = Path(sys.argv[1], "my-voice")
export(
    MyModel(),
    bundle,
    input=InputSpec(channels=8, sample_rate_hz=1000, microvolts_per_unit=1),
    preprocessing=Preprocessing(),
    mel_normalizer=(-5.0, 2.0),
    vocoder=None,
    example=recording,
)
print(f"{Synthesizer(bundle).synthesize(recording).duration_seconds:.1f} s of sound from {bundle}")
