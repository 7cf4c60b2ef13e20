"""Live EMG to a table. Each chunk is written at once, so the file can be read however the session ends."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emg2speech.errors import OutputError
from emg2speech.recordings import microvolts_in
from emg2speech.sources import Source
from emg2speech.storage import inert_cell


def check_free(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise OutputError(f"Cannot save the EMG as {path}: the name must end in .csv.")
    if path.exists():
        raise OutputError(f"{path} exists, and a recording is never replaced. Name a new file.")


@contextmanager
def to_table(path: Path, source: Source) -> Iterator[Callable[[NDArray[Any]], None]]:
    about = source.about
    names = about.channel_names or [f"EMG {index}" for index in range(source.channels)]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8", newline="") as file:
        file.write(f"Sample rate: {source.rate_hz:.10g} Hz\n")
        file.write(f"Unit: {about.units}\n" if microvolts_in(about.units) else "")
        csv.writer(file, lineterminator="\n").writerow(map(inert_cell, names))

        def write(chunk: NDArray[Any]) -> None:
            file.write("".join(",".join(map(str, row)) + "\n" for row in np.asarray(chunk).tolist()))
            file.flush()

        yield write
