"""What each column of a text table is, by its name or by the tool that wrote the file."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

from emg2speech.recordings.formats.contents import Channel, Role, is_time, role_of, seconds_per_tick
from emg2speech.recordings.formats.layout import Layout
from emg2speech.recordings.voltage import microvolts_in

_RATE = re.compile(
    r"(?:sampl\w*[ _]?(?:rate|freq\w*)|\bfs\b)[^\w\n]*(?:(k?)hz\W*)?(\d+(?:[.,]\d+)?(?:e[-+]?\d+)?) ?(k?)", re.I
)
# BrainFlow writes no header. Its number of columns tells the Ganglion, the Cyton and the Cyton Daisy apart.
_BRAINFLOW_CHANNELS = {15: 4, 24: 8, 32: 16}


@dataclass(frozen=True)
class Columns:
    """Each channel's key is its column."""

    channels: list[Channel]
    time: int | None = None
    seconds_per_tick: float | None = None
    times_give_rate: bool = True


def describe_columns(layout: Layout) -> Columns:
    readers: tuple[Callable[[Layout], Columns | None], ...] = (_opensignals, _delsys, _brainflow)
    return next(filter(None, (reader(layout) for reader in readers)), None) or _by_names(layout)


def _opensignals(layout: Layout) -> Columns | None:
    if "OpenSignals Text File Format" not in layout.preamble:
        return None
    channels = []
    offset = 0
    for device, about in json.loads(
        layout.preamble[layout.preamble.index("{") : layout.preamble.rindex("}") + 1]
    ).items():
        offset += len(about["column"])
        for column, (label, sensor) in enumerate(
            zip(about["label"], about["sensor"], strict=True), offset - len(about["label"])
        ):
            channels.append(
                Channel(label, role_of(sensor), key=column, group=device, rate_hz=float(about["sampling rate"]))
            )
    return Columns(channels)


def _delsys(layout: Layout) -> Columns | None:
    """Each signal has its own rate and time column. Only the EMG's columns run the whole length."""
    labels = re.findall(r"Label: (.*EMG.*) Sampling frequency: (\S+) .*? Unit: (\S+)", layout.preamble)
    names = [name.casefold() for name in layout.headers[0]] if layout.headers else []
    channels = [
        Channel(label, Role.EMG, key=names.index(label.casefold()), rate_hz=float(rate.replace(",", ".")), unit=unit)
        for label, rate, unit in labels
        if label.casefold() in names and re.search("EMG", label.rpartition(":")[2])
    ]
    return Columns(channels) if channels else None


def _brainflow(layout: Layout) -> Columns | None:
    width = len(layout.numeric)
    if layout.headers or width not in _BRAINFLOW_CHANNELS or not 1e9 < _value(layout.rows[0][width - 2]) < 4e9:
        return None
    roles = [Role.EMG if 1 <= column <= _BRAINFLOW_CHANNELS[width] else Role.OTHER for column in range(width)]
    channels = [
        Channel(str(column), role, key=column, unit="uV" if role else None) for column, role in enumerate(roles)
    ]
    return Columns(channels, width - 2, 1.0, times_give_rate=False)


def _by_names(layout: Layout) -> Columns:
    headers = list(layout.headers)
    rate_hz = _stated_rate_hz(layout.preamble)
    has_units = (
        len(headers) > 1
        and 2 * sum(bool(_unit_in(cell)) for cell in headers[-1]) > len(layout.numeric)
        and not any(map(str.isdigit, "".join(headers[-1])))
    )
    units = headers.pop() if has_units else None
    columns = Columns([])
    for column in layout.numeric:
        name = headers[-1][column] if headers else str(column)
        unit = units[column] if units else ""
        values = [_value(row[column]) for row in layout.rows if column < len(row)]
        counts = _counts_up(values)
        # Whatever its name, a column that rises evenly by fractions is a clock.
        if columns.time is None and (is_time(name) or (counts and not all(map(float.is_integer, values)))):
            columns = replace(columns, time=column, seconds_per_tick=seconds_per_tick(f"{name} {unit}"))
        role = Role.OTHER if counts or is_time(name) else role_of(name)
        # With no header a position is a column, so every column keeps its place in the list.
        if role or not headers:
            usual = "uV" if "OpenBCI" in layout.preamble and role == Role.EMG else None
            columns.channels.append(
                Channel(name, role, key=column, rate_hz=rate_hz, unit=_unit_in(f"{name} {unit}") or usual)
            )
    return columns


def _stated_rate_hz(preamble: str) -> float | None:
    found = _RATE.search(preamble)
    if found and re.fullmatch(r"[1-9]\d{0,2},\d{3}", found[2]):  # 1,000 Hz: no amplifier samples at 1 Hz.
        return float(found[2].replace(",", "")) if not (found[1] or found[3]) else 1000 * _value(found[2])
    return _value(found[2]) * (1000 if found[1] or found[3] else 1) if found else None


def _unit_in(text: str) -> str | None:
    return next((word for word in reversed(re.findall(r"[^\W_]+", text)) if microvolts_in(word)), None)


def _value(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return float("nan")


def _counts_up(values: list[float]) -> bool:
    """Whether it rises by one even step, as a counter or a clock does and no muscle."""
    steps = sorted(after - before for before, after in pairwise(values))
    low, high = (steps[len(steps) // 20], steps[-1 - len(steps) // 20]) if len(steps) >= 20 else (0, 0)
    return 0 < low <= high <= 1.25 * low
