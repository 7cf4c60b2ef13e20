"""MATLAB's files, and LabChart's way of filling one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from emg2speech.recordings.formats.arrays import Entry, contents_of, texts_of
from emg2speech.recordings.formats.containers import open_hdf5
from emg2speech.recordings.formats.contents import Channel, Contents, Samples
from emg2speech.recordings.formats.matlab_elements import checked
from emg2speech.recordings.formats.names import role_of

_LABCHART = {"data", "datastart", "dataend", "samplerate", "titles", "unittext", "unittextmap"}


@contextmanager
def open_mat(path: Path) -> Iterator[Contents]:
    from scipy.io import loadmat, matlab

    major, _ = matlab.matfile_version(path)
    if major == 2:  # Version 7.3 is HDF5.
        with open_hdf5(path) as contents:
            yield contents
        return
    with path.open("rb") as file:
        # Version 4 is never compressed, and has no elements.
        safe = checked(file, str(path)) if major == 1 else file
        variables = loadmat(safe, simplify_cells=True)  # type: ignore[arg-type]  # Its stubs know only paths.
    yield _labchart(variables) if variables.keys() >= _LABCHART else contents_of(dict(_flat(variables, "")), str(path))


def _flat(fields: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Entry]]:
    for name, value in fields.items():
        is_cell = isinstance(value, np.ndarray) and value.dtype.hasobject
        if is_cell and not any(isinstance(item, str) for item in value.flat):
            value = {str(number): item for number, item in enumerate(value.flat, 1)}
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray | str | int | float) and not name.startswith("__"):
            yield prefix + name, Entry.of(value)


def _labchart(variables: Mapping[str, Any]) -> Contents:
    """One vector holds every channel of every block. Tables of (channels, blocks) say where, counting from 1."""
    titles = texts_of(variables["titles"])
    units = texts_of(variables["unittext"])

    def table(name: str, default: float = 0) -> Any:
        values = variables.get(name, np.full_like(variables["datastart"], default, float))
        return np.reshape(values, (len(titles), -1))

    starts, ends, unit_numbers = (table(name).astype(int) for name in ("datastart", "dataend", "unittextmap"))
    channels = [
        Channel(
            titles[index],
            role_of(titles[index]),
            key=(index, block),
            group=f"block {block + 1}",
            length=int(ends[index, block] - starts[index, block] + 1),
            rate_hz=float(table("samplerate")[index, block]),
            unit=units[unit_numbers[index, block] - 1],
        )
        for block, index in np.argwhere(starts.T > 0).tolist()  # An empty one starts at -1.
    ]

    def read(chosen: Sequence[Channel]) -> Samples:
        # A 16-bit export has an offset and a scale.
        offsets = table("scaleoffset")
        scales = table("scaleunits", 1)
        keys = [channel.key for channel in chosen]
        columns = [(variables["data"][starts[key] - 1 : ends[key]] + offsets[key]) * scales[key] for key in keys]
        return Samples(np.stack(columns, axis=1))

    return Contents(channels, read)
