"""EMG, with what is known of how it was recorded."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack

from numpy.typing import NDArray

from emg2speech.arrays import Float64

# Names, positions from 0, ranges such as "1-8", or all of those in one string with commas.
Channels = str | Sequence[str | int]


class InputOptions(TypedDict, total=False):
    """Each defaults to the recording's own value, and else to the model's."""

    sample_rate: float | None
    units: str | None
    mains_hz: float | None
    channels: Channels | None


@dataclass(frozen=True, eq=False)
class Recording:
    """EMG as (samples, channels) or (channels, samples). What is `None` is taken from the model."""

    samples: NDArray[Any]
    _: KW_ONLY
    sample_rate: float | None = None
    units: str | None = None
    mains_hz: float | None = None
    channel_names: tuple[str, ...] | None = None
    timestamps: Float64 | None = None  # In seconds, one for each sample.
    name: str = "The recording"
    # The signal on either side, if known. Filters settle on it; it is not spoken.
    before: "Recording | None" = None
    after: "Recording | None" = None

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Unpack[InputOptions]) -> "Recording":
        """Read any format in docs/input-formats.md, with its sidecars. The options overrule the file."""
        from emg2speech.formats.reading import read_recording

        return read_recording(Path(path), options)
