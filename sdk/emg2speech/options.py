"""Apply the caller's options to EMG in any of its forms."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from emg2speech.conditioning import as_numbers
from emg2speech.errors import RecordingError
from emg2speech.recording import Channels, InputOptions, Recording

Emg = NDArray[Any] | Recording | str | os.PathLike[str]

_NAMES_SHOWN = 40


def as_recording(emg: Emg, options: InputOptions) -> Recording:
    if unknown := options.keys() - InputOptions.__annotations__.keys():
        raise TypeError(f"{min(unknown)!r} is not one of the options: {', '.join(InputOptions.__annotations__)}")
    if isinstance(emg, str | os.PathLike):
        return Recording.load(emg, **options)
    recording = with_settings(emg if isinstance(emg, Recording) else Recording(emg), options)
    return recording if (channels := options.get("channels")) is None else _with_channels(recording, channels)


def with_settings(recording: Recording, options: InputOptions) -> Recording:
    """Everything but the channels."""
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None and key != "channels"}
    # A rate that the caller states also overrules the one that the timestamps imply.
    if "sample_rate" in given:
        given["timestamps"] = None
    return replace(recording, **given)


def time_first(array: Any) -> Any:
    """(samples, channels) from a vector or a matrix. A recording is longer than it is wide."""
    return array[:, None] if array.ndim == 1 else array.T if array.shape[0] < array.shape[1] else array


def pick(wanted: Channels, names: Sequence[str], source: str, groups: Sequence[str] = ()) -> list[int]:
    """The positions in `names`, in the order asked for. The name of a group stands for all of its channels."""
    picked: list[int] = []
    for item in wanted.split(",") if isinstance(wanted, str) else wanted:
        key = str(item).strip().casefold()
        # A number is always a position: files number their channels from 0 or from 1, and we must not guess.
        if span := re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", key):
            found = list(range(int(span[1]), int(span[2] or span[1]) + 1))
        else:
            found = [index for index, name in enumerate(names) if name.casefold() == key]
            if len(found) > 1:
                raise RecordingError(
                    f"{source} has several channels named {item!r}. Give a position: {listing(names)}."
                )
            found = found or [index for index, group in enumerate(groups) if group.casefold() == key]
        if not found or found[-1] >= len(names):
            raise RecordingError(f"{source} has no channel {item!r}. It has: {listing(names)}.")
        picked += found
    if not picked or len(set(picked)) < len(picked):
        raise RecordingError(f"--channels must name each channel once, but for {source} it gives {picked}.")
    return picked


def listing(names: Sequence[str], *, numbered: bool = True) -> str:
    shown = [name if name == str(i) else f"{i} " * numbered + repr(name) for i, name in enumerate(names[:_NAMES_SHOWN])]
    return ", ".join(shown) + (f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else "")


def _with_channels(recording: Recording, wanted: Channels) -> Recording:
    array = as_numbers(recording.samples, recording.name)
    if array.ndim not in (1, 2):
        raise RecordingError(f"{recording.name} has shape {array.shape}. Give a (samples, channels) array.")
    array = time_first(array)
    names = recording.channel_names or tuple(map(str, range(array.shape[1])))
    picked = pick(wanted, names, recording.name)
    before, after = (other and _with_channels(other, picked) for other in (recording.before, recording.after))
    kept = tuple(names[index] for index in picked)
    return replace(recording, samples=array[:, picked], channel_names=kept, before=before, after=after)
