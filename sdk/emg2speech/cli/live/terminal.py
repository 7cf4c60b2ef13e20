"""The status line, the mute key and Ctrl-C."""

import os
import select
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import click
import numpy as np

from emg2speech.arrays import Float64

_BARS = "▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class Status:
    ratios: Float64  # Each channel's level over its level at rest.
    state: str
    delay_seconds: float
    underruns: int

    def __str__(self) -> str:
        heights = np.clip(2 * np.log2(np.maximum(self.ratios, 1)), 0, len(_BARS) - 1).astype(int)
        bars = "".join(_BARS[height] if ratio else "·" for height, ratio in zip(heights, self.ratios, strict=True))
        return f"{bars}  {self.state:9}  delay {1000 * self.delay_seconds:3.0f} ms  underruns {self.underruns}"


@contextmanager
def status_line() -> Iterator[Callable[[Status], None]]:
    """It shows nothing unless standard error is a terminal."""

    def show(text: str) -> None:
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            click.echo(f"\r{text[:width]:{width}}\r", err=True, nl=False)

    try:
        yield lambda status: show(f"{status}  [m]ute")
    finally:
        show("")


@contextmanager
def stop_request() -> Iterator[threading.Event]:
    """Ctrl-C sets the event, so that the sound is finished properly. A second one interrupts as usual."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, handle))
        yield stop


@contextmanager
def keyboard() -> Iterator[Callable[[], str]]:
    """Yields a function that returns what was typed since its last call. Standard input may be carrying EMG."""
    if sys.platform == "win32":
        import msvcrt

        yield lambda: msvcrt.getwch() if msvcrt.kbhit() else ""
    else:
        import termios
        import tty

        # A background job that touched the terminal would be stopped.
        if not sys.stderr.isatty() or not _in_foreground():
            yield lambda: ""
            return
        with open("/dev/tty", "rb", buffering=0) as keys, ExitStack() as stack:  # noqa: PTH123
            stack.callback(termios.tcsetattr, keys, termios.TCSAFLUSH, termios.tcgetattr(keys))
            tty.setcbreak(keys.fileno())
            yield lambda: keys.read(64).decode(errors="ignore") if select.select([keys], [], [], 0)[0] else ""


def _in_foreground() -> bool:
    try:
        return os.tcgetpgrp(sys.stderr.fileno()) == os.getpgrp()
    except OSError:
        return False
