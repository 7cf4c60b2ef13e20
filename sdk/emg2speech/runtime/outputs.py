"""What a pipeline makes of a recording."""

from collections.abc import Mapping
from dataclasses import dataclass

from emg2speech import mel
from emg2speech.arrays import Float32
from emg2speech.audio import Audio
from emg2speech.bundles import Output
from emg2speech.runtime.words.transcript import Transcript


@dataclass(frozen=True)
class Outputs:
    arrays: Mapping[Output, Float32]  # Each is (frames, ...), and may be empty.
    seconds: Mapping[str, float]  # By stage. A GPU's stage is waited for only if its output was asked for.
    warnings: tuple[str, ...]
    transcript: Transcript | None = None  # Of audio that says decoded words.

    @property
    def audio(self) -> Audio:
        return Audio(self.arrays["audio"].ravel(), mel.SAMPLE_RATE_HZ, self.warnings)

    @property
    def log_mel(self) -> Float32:
        return self.arrays["mel"].reshape(-1, mel.BINS)
