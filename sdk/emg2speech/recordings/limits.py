"""The largest input that is read. Each is far above real use, and is checked before memory is taken for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from emg2speech.errors import RecordingError

MAX_CHANNELS = 1024
MAX_HOURS = 6
MAX_BYTES = 4_000_000_000  # Of a file, of what it decompresses to, and of its samples in double precision.


@dataclass(frozen=True, kw_only=True)
class Ceiling:
    size_bytes: int = MAX_BYTES
    seconds: float = 3600 * MAX_HOURS


_ceiling = ContextVar("ceiling", default=Ceiling())  # noqa: B039


@contextmanager
def at_most(lower: Ceiling) -> Iterator[None]:
    """Lower the limits in this thread, as a server must."""
    token = _ceiling.set(lower)
    try:
        yield
    finally:
        _ceiling.reset(token)


def ceiling() -> Ceiling:
    return _ceiling.get()


def check_bytes(size: int, name: str) -> None:
    most = ceiling().size_bytes
    if size > most:
        raise RecordingError(f"{name} holds {size / 1e9:.1f} GB, past the limit of {most / 1e9:g} GB. Split it.")


def check_shape(samples: int, channels: int, name: str) -> None:
    most = ceiling().size_bytes // 8
    if channels > MAX_CHANNELS:
        raise RecordingError(f"{name} has {channels:,} channels, past the limit of {MAX_CHANNELS:,}.")
    if samples * channels > most:
        raise RecordingError(f"{name} holds {samples * channels:,} values, past the limit of {most:,}. Split it.")


def check_duration(seconds: float, name: str) -> None:
    most = ceiling().seconds
    if seconds > most:
        raise RecordingError(f"{name} lasts {_duration(seconds)}, past the limit of {_duration(most)}. Split it.")


def cut_short(name: str) -> RecordingError:
    return RecordingError(f"{name} is cut short: its header promises more than it holds. Copy it again.")


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds >= 3600 else f"{round(seconds, 1):g} s"
