"""From a path to its signal: pick the reader, choose the channels, and settle the rate and the unit."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emg2speech.arrays import Float64
from emg2speech.errors import Emg2SpeechError, RecordingError
from emg2speech.recordings import limits
from emg2speech.recordings.formats import containers, signals, tables
from emg2speech.recordings.formats.contents import Channel, Contents, Samples
from emg2speech.recordings.formats.sidecars import Sidecar, read_sidecar, with_bids_channels
from emg2speech.recordings.selection import InputOptions, listing, pick
from emg2speech.recordings.timestamps import implied_rate_hz
from emg2speech.recordings.voltage import microvolts_in
from emg2speech_engines.extras import missing_extra

# A reader is a context manager that yields the file's `Contents`.
READERS: dict[str, Callable[[Path], AbstractContextManager[Contents]]] = {
    ".npy": containers.open_npy,
    ".npz": containers.open_npz,
    ".mat": containers.open_mat,
    **dict.fromkeys((".h5", ".hdf5"), containers.open_hdf5),
    **dict.fromkeys((".csv", ".tsv", ".txt"), tables.open_table),
    **dict.fromkeys((".edf", ".bdf"), signals.open_edf),
    ".xdf": signals.open_xdf,
    ".wav": signals.open_wav,
}
_SLOWEST_CREDIBLE_HZ = 20


@dataclass(frozen=True, kw_only=True)
class Signal:
    """What a file and its sidecars say."""

    samples: NDArray[Any]  # (samples, channels)
    rate_hz: float | None
    unit: str | None
    mains_hz: float | None
    channel_names: tuple[str, ...] | None
    seconds: Float64 | None


def read_signal(path: Path, options: InputOptions) -> Signal:
    try:
        limits.check_bytes(path.stat().st_size, str(path))
        with _open(path) as contents:
            channels = _choose(with_bids_channels(contents.channels, path, options), options, str(path))
            sidecar = read_sidecar(path)
            _check_size(path, channels, sidecar, options)
            samples = contents.read(channels)
    except (Emg2SpeechError, MemoryError):
        raise
    except ModuleNotFoundError as error:
        raise RecordingError(missing_extra(f"Reading {path}", error, "formats")) from error
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise RecordingError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # Each library fails on a damaged file in its own ways.
        raise RecordingError(f"{path} is not a whole {path.suffix.lower()} file ({error}). Save it again.") from error
    return _describe(path, channels, samples, sidecar, options)


def _open(path: Path) -> AbstractContextManager[Contents]:
    if path.suffix.lower() not in READERS:
        raise RecordingError(f"{path} is of no known format. The name must end in one of: {', '.join(READERS)}.")
    return READERS[path.suffix.lower()](path)


def _check_size(path: Path, channels: Sequence[Channel], sidecar: Sidecar, options: InputOptions) -> None:
    """As far as the header tells."""
    length = max(channel.length or 0 for channel in channels)
    limits.check_shape(length, len(channels), str(path))
    rate_hz = options.get("sample_rate") or channels[0].rate_hz or sidecar.rate_hz
    # A slower one is a mistake, which gets a message of its own.
    if rate_hz and rate_hz >= _SLOWEST_CREDIBLE_HZ:
        limits.check_duration(length / rate_hz, str(path))


def _choose(channels: Sequence[Channel], options: InputOptions, name: str) -> list[Channel]:
    if not channels:
        raise RecordingError(f"{name} is empty: it holds no signal.")
    names = [channel.name for channel in channels]
    groups = [channel.group for channel in channels]
    wanted = options.get("channels")
    if wanted is not None:
        chosen = [channels[index] for index in pick(wanted, names, name, groups)]
    else:
        best = max(channel.role for channel in channels)
        chosen = [channel for channel in channels if channel.role == best]
        candidates = dict.fromkeys(channel.group for channel in chosen)
        if len(candidates) > 1:
            raise RecordingError(
                f"{name} holds several signals: {listing(list(candidates), numbered=False)}. "
                "Name the EMG with --channels."
            )
        if _is_shuffled([channel.name for channel in chosen]):
            raise RecordingError(
                f"{name}'s channels are not in the order of their numbers: {listing(names)}. "
                "Give the model's order with --channels."
            )
    if len({(channel.rate_hz, channel.length) for channel in chosen}) > 1:
        described = [f"{c.name} at {c.rate_hz:g} Hz" if c.rate_hz else f"{c.name} of {c.length}" for c in chosen]
        raise RecordingError(
            f"{name}'s channels differ in rate or length: {listing(described, numbered=False)}. "
            "Pick those of one kind with --channels."
        )
    return chosen


def _is_shuffled(names: Sequence[str]) -> bool:
    """Whether the names differ only by a number, and those numbers do not rise."""
    parts = [re.split(r"(\d{1,9})", name) for name in names]
    numbers = [[int(digits) for digits in part[1::2]] for part in parts]
    return len({tuple(part[::2]) for part in parts}) == 1 and numbers != sorted(numbers)


def _describe(
    path: Path, channels: Sequence[Channel], samples: Samples, sidecar: Sidecar, options: InputOptions
) -> Signal:
    values = samples.values
    unit = channels[0].unit
    if not options.get("units"):
        values, unit = _in_one_unit(path, channels, values)
    rate_hz = channels[0].rate_hz
    if rate_hz and sidecar.rate_hz and abs(rate_hz / sidecar.rate_hz - 1) > 1e-3 and not options.get("sample_rate"):
        raise RecordingError(f"{path} says {rate_hz:g} Hz, but its sidecar says {sidecar.rate_hz:g}. Give --rate.")
    if unit and sidecar.units and microvolts_in(unit) != microvolts_in(sidecar.units) and not options.get("units"):
        raise RecordingError(f"{path} says {unit}, but its sidecar says {sidecar.units}. Give --units.")
    rate_hz = rate_hz or sidecar.rate_hz
    seconds = _seconds(samples)
    if samples.times is not None and samples.times_give_rate and not rate_hz:
        rate_hz = None if seconds is None else implied_rate_hz(seconds)
        if not (rate_hz or options.get("sample_rate")):
            raise RecordingError(f"{path}'s times give no clear rate. Name their unit, as in time_ms, or give --rate.")
    names = tuple(channel.name for channel in channels)
    return Signal(
        samples=values,
        rate_hz=rate_hz,
        unit=unit or sidecar.units,
        mains_hz=sidecar.mains,
        channel_names=None if names == tuple(map(str, range(len(names)))) else names,
        seconds=seconds,
    )


def _in_one_unit(path: Path, channels: Sequence[Channel], values: NDArray[Any]) -> tuple[NDArray[Any], str | None]:
    scales = [microvolts_in(channel.unit) for channel in channels]
    if len(set(scales)) == 1:
        return values, channels[0].unit
    if None in scales:
        described = listing([f"{c.name} in {c.unit or 'no unit'}" for c in channels], numbered=False)
        raise RecordingError(f"{path}'s channels are not all voltages: {described}. Pick some with --channels.")
    return values * np.array(scales), "uV"


def _seconds(samples: Samples) -> Float64 | None:
    if samples.times is None or not np.isfinite(samples.times).all() or not len(samples.times):
        return None
    scale = samples.seconds_per_tick
    if scale is None:
        # The size of a Unix time gives its unit away.
        scale = next((unit for unit in (1.0, 1e-3, 1e-6, 1e-9) if 1e9 < samples.times[0] * unit < 4e9), None)
    if scale is None and (implied_rate_hz(samples.times) or 0) < _SLOWEST_CREDIBLE_HZ:
        return None
    seconds: Float64 = (samples.times - samples.times[0]) * (scale or 1.0)
    return seconds
