"""What a reader finds in a file before it reads any samples."""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import IntEnum
from typing import Any

from numpy.typing import NDArray

from emg2speech.arrays import Float64

_EMG = re.compile(r"(?<![a-z])s?e[mx]g(?![a-z])", re.IGNORECASE)
_NOT_EMG = re.compile(
    r"(?<![a-z])(acc(el\w*)?|annotations?|aux|battery|class|counter|date|events?|frame|gyro\w*|index|labels?|markers?|nseq"
    r"|packet|row|samples?|session|status|subject|trial|trig(gers?)?|unnamed|word)(?![a-z])|^(#|id|n|no\.?)?$",
    re.IGNORECASE,
)
_TIME = re.compile(r"(t|time ?_?stamps?|times?|elapsed\w*|(milli)?sec(ond)?s|ms)(?![a-z0-9]).*", re.IGNORECASE)


class Role(IntEnum):
    """Unless the user chooses, the channels of the highest role that a file has are taken."""

    OTHER = 0
    UNKNOWN = 1
    EMG = 2


@dataclass(frozen=True)
class Channel:
    name: str
    role: Role
    _: KW_ONLY
    key: Any = None  # Whatever its reader needs to fetch it.
    group: str = ""  # Its array, stream or device. Channels of different groups are never joined unasked.
    length: int | None = None
    rate_hz: float | None = None
    unit: str | None = None


@dataclass(frozen=True)
class Samples:
    values: NDArray[Any]  # (samples, channels)
    times: Float64 | None = None
    # None if the file does not say. The times are then seconds only if that gives a credible rate.
    seconds_per_tick: float | None = 1.0
    # A computer's times of arrival can contradict a rate, but are too uneven to give one.
    times_give_rate: bool = True


@dataclass(frozen=True)
class Contents:
    channels: Sequence[Channel]
    read: Callable[[Sequence[Channel]], Samples]


def role_of(name: str) -> Role:
    return Role.EMG if _EMG.search(name) else Role.OTHER if _NOT_EMG.search(name) else Role.UNKNOWN


def is_time(name: str) -> bool:
    return bool(_TIME.fullmatch(name))


def seconds_per_tick(name: str) -> float | None:
    """From a time column's name, such as "time (ms)"."""
    scales = {"ms|msec|milliseconds": 1e-3, "us|μs|microseconds": 1e-6, "ns": 1e-9, "s|sec|secs|seconds": 1.0}
    words = set(re.findall(r"[^\W_]+", name.casefold()))
    return next((scale for spellings, scale in scales.items() if words & set(spellings.split("|"))), None)
