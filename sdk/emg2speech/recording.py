"""EMG recordings, and reading them from `.npy` files with their sidecars."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from emg2speech.errors import RecordingError


class Sidecar(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`name.json` beside `name.npy`. Keys that other tools put there are ignored."""

    sample_rate_hz: float | None = None
    units: str | None = None
    mains_hz: float | None = None
    simulated: bool = False


@dataclass(frozen=True, eq=False)
class Recording:
    """EMG as (samples, channels) or (channels, samples). What is `None` is taken from the model."""

    samples: NDArray[Any]
    sample_rate: float | None = field(default=None, kw_only=True)
    units: str | None = field(default=None, kw_only=True)
    mains_hz: float | None = field(default=None, kw_only=True)
    name: str = field(default="The recording", kw_only=True)
    # The signal on either side, if known. Filters settle on it; it is not spoken.
    before: "Recording | None" = field(default=None, kw_only=True)
    after: "Recording | None" = field(default=None, kw_only=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Recording":
        """Read a `.npy` file and its sidecar. `N_emg.npy` also brings files N - 1 and N + 1."""
        path = Path(path)
        samples, sidecar = _read_array(path), read_sidecar(path)
        recording = cls(
            samples,
            sample_rate=sidecar.sample_rate_hz,
            units=sidecar.units,
            mains_hz=sidecar.mains_hz,
            name=str(path),
        )
        if numbered := re.fullmatch(r"(\d+)_emg\.npy", path.name):
            digits = numbered[1]
            width = len(digits) if digits.startswith("0") else 1
            files = (path.with_name(f"{int(digits) + step:0{width}}_emg.npy") for step in (-1, 1))
            before, after = (cls(_read_array(f), name=str(f)) if f.exists() else None for f in files)
            return replace(recording, before=before, after=after)
        return recording


def read_sidecar(recording: Path) -> Sidecar:
    path = recording.parent / f"{recording.stem}.json"
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=Sidecar) if path.exists() else Sidecar()
    except (OSError, ValueError) as error:
        raise RecordingError(f"Cannot read the sidecar {path}: {error}. Correct or remove it.") from error


def _read_array(path: Path) -> NDArray[Any]:
    try:
        # Mapping first compares the header with the file's size, so a false header allocates nothing.
        return np.array(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        raise RecordingError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # NumPy's header parser lets several kinds through.
        raise RecordingError(
            f"{path} is not a whole .npy array of numbers ({error}). Save it again with numpy.save."
        ) from error
