"""Files of named arrays: NumPy's, MATLAB's and HDF5. The EMG, its rate and its unit are found by their names."""

import math
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from emg2speech.errors import RecordingError
from emg2speech.recordings import limits
from emg2speech.recordings.formats.contents import Channel, Contents, Role, Samples, is_time, role_of, seconds_per_tick
from emg2speech.recordings.selection import as_numbers, time_first

_RATE = re.compile(r"(emg_?)?(fs|sr|sfreq|s_?rate|fsamp(le)?|rate|sampl(e|ing)[ _]?(rate|freq(uency)?))(_?hz)?")
_UNIT = re.compile(r"(emg_?)?units?")
_NAMES = re.compile(r"ch(annel)?_?(names|labels)|channels|labels?")
_SHORTEST_SIGNAL = 16  # Shorter arrays are settings.
_MAT_COMPRESSED = 15


@dataclass(frozen=True)
class _Entry:
    shape: tuple[int, ...]
    numeric: bool
    load: Callable[[], Any]
    role: Role | None = None

    @classmethod
    def of(cls, value: Any) -> "_Entry":
        array = np.asarray(value)
        return cls(array.shape, array.dtype.kind in "iuf", lambda: array)


@contextmanager
def open_npy(path: Path) -> Iterator[Contents]:
    # Mapping compares the header with the file's size, so a false header allocates nothing.
    array = as_numbers(np.lib.format.open_memmap(path, mode="r"), str(path))
    if array.ndim not in (1, 2) and array.size:
        raise RecordingError(f"{path} has shape {array.shape}. Give a (samples, channels) array.")
    yield _contents({"": _Entry.of(array)} if array.size else {}, str(path), shortest=1)


@contextmanager
def open_npz(path: Path) -> Iterator[Contents]:
    with zipfile.ZipFile(path) as archive:
        entries = {}
        total = 0
        for name in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(name) as file:
                major, _ = np.lib.format.read_magic(file)
                shape, _, dtype = getattr(np.lib.format, f"read_array_header_{min(major, 2)}_0")(file)
            total += math.prod(shape) * dtype.itemsize
            limits.check_bytes(total, str(path))
            if not dtype.hasobject:  # Reading one would run a pickle.
                load = partial(lambda member: np.lib.format.read_array(archive.open(member)), name)
                entries[name.removesuffix(".npy")] = _Entry(shape, dtype.kind in "iuf", load)
        yield _contents(entries, str(path))


@contextmanager
def open_mat(path: Path) -> Iterator[Contents]:
    from scipy.io import loadmat, matlab

    if matlab.matfile_version(path)[0] == 2:  # Version 7.3 is HDF5.
        with open_hdf5(path) as contents:
            yield contents
        return
    limits.check_bytes(_mat_bytes(path), str(path))

    def flattened(fields: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, _Entry]]:
        for name, value in fields.items():
            if isinstance(value, dict):
                yield from flattened(value, f"{prefix}{name}.")
            elif isinstance(value, np.ndarray | str | int | float) and not name.startswith("__"):
                yield prefix + name, _Entry.of(value)

    yield _contents(dict(flattened(loadmat(path, simplify_cells=True), "")), str(path))


def _mat_bytes(path: Path) -> int:
    """What a version 5 file decompresses to, from the first bytes of each variable."""
    total = 0
    with path.open("rb") as file:
        tag = struct.Struct(">II" if file.read(128).endswith(b"MI") else "<II")
        while len(head := file.read(8)) == 8:
            kind, size = tag.unpack(head)
            end = file.tell() + size
            if kind == _MAT_COMPRESSED:
                _, size = tag.unpack(zlib.decompressobj().decompress(file.read(min(size, 1024)), 8))
            total += size
            file.seek(end)
    return total


@contextmanager
def open_hdf5(path: Path) -> Iterator[Contents]:
    import h5py

    entries: dict[str, _Entry] = {}

    def visit(name: str, item: Any) -> None:
        if name.startswith("#"):  # MATLAB's store for the contents of cells.
            return
        for key in filter(_is_setting, item.attrs):
            entries[f"{name}/{key}".lstrip("/")] = _Entry.of(item.attrs[key])
        # A virtual or external data set would read some other file on this machine.
        if isinstance(item, h5py.Dataset) and item.shape is not None and not (item.is_virtual or item.external):
            limits.check_bytes(item.nbytes, str(path))
            if item.attrs.get("MATLAB_class") == b"char":
                entries[name] = _Entry((), False, lambda: "".join(map(chr, item[()].ravel())))
            else:
                # OpenSignals marks each channel with its sensor.
                role = Role.EMG if _text(item.attrs.get("sensor", "")) == ["EMG"] else None
                entries[name] = _Entry(item.shape, item.dtype.kind in "iuf", lambda: item[()], role)

    with h5py.File(path, "r") as file:
        visit("", file)
        file.visititems(visit)
        yield _contents(entries, str(path))


def _is_setting(name: str) -> bool:
    return any(pattern.fullmatch(name.casefold()) for pattern in (_RATE, _UNIT, _NAMES))


def _text(value: Any) -> list[str]:
    return [
        (item.decode(errors="replace") if isinstance(item, bytes) else str(item)).strip() for item in np.ravel(value)
    ]


def _parts(name: str) -> list[str]:
    return re.split(r"[./]", name)


def _nearest(entries: Mapping[str, _Entry], signal: str, fits: Callable[[str, _Entry], Any]) -> list[str]:
    """The fitting entries on the signal itself, or else in the closest group that holds it."""
    for depth in range(len(_parts(signal)), -1, -1):
        siblings = (name for name in entries if name != signal and _parts(name)[:-1] == _parts(signal)[:depth])
        found = [name for name in siblings if fits(_parts(name)[-1].casefold(), entries[name])]
        if found:
            return found
    return []


def _channels(entries: Mapping[str, _Entry], name: str, source: str) -> list[Channel]:
    entry = entries[name]
    count, length = sorted((*entry.shape, 1)[:2])
    limits.check_shape(0, count, source)

    def settings(pattern: re.Pattern[str], numeric: bool, size: int) -> set[tuple[str, ...]]:
        found = _nearest(
            entries, name, lambda k, e: pattern.fullmatch(k) and (e.numeric, math.prod(e.shape)) == (numeric, size)
        )
        return {tuple(_text(entries[key].load())) for key in found}

    rates = {float(rate) for (rate,) in settings(_RATE, True, 1)}
    units = settings(_UNIT, False, 1)
    if len(rates) > 1:
        raise RecordingError(f"{source} gives several rates for {name}: {sorted(rates)}. Save it with only the EMG's.")
    numbered = [name] if count == 1 and name else [f"{name}:{index}".lstrip(":") for index in range(count)]
    first = Channel(
        name,
        entry.role or (role_of(_parts(name)[-1]) and role_of(name)),
        group=name.rpartition("/")[0] if entry.role else name,
        length=length,
        rate_hz=min(rates, default=None),
        unit=min(units)[0] if len(units) == 1 else None,
    )
    labels = min(settings(_NAMES, False, count), default=numbered) if count > 1 else numbered
    return [replace(first, name=label, key=(name, index)) for index, label in enumerate(labels)]


def _contents(entries: Mapping[str, _Entry], source: str, shortest: int = _SHORTEST_SIGNAL) -> Contents:
    limits.check_shape(0, len(entries), source)
    signals = [
        name
        for name, entry in entries.items()
        if entry.numeric and len(entry.shape) in (1, 2) and min(entry.shape) and max(entry.shape) >= shortest
        if not is_time(_parts(name)[-1])
    ]

    def read(channels: Sequence[Channel]) -> Samples:
        arrays = {name: time_first(entries[name].load()) for name in {channel.key[0] for channel in channels}}
        values = np.empty((channels[0].length or 0, len(channels)), np.result_type(*arrays.values()))
        for column, (name, index) in enumerate(channel.key for channel in channels):
            values[:, column] = arrays[name][:, index]
        clocks = _nearest(entries, name, lambda k, e: is_time(k) and e.numeric and math.prod(e.shape) == len(values))
        if not clocks:
            return Samples(values)
        return Samples(
            values, np.ravel(entries[clocks[0]].load()).astype(np.float64), seconds_per_tick(_parts(clocks[0])[-1])
        )

    return Contents([channel for name in signals for channel in _channels(entries, name, source)], read)
