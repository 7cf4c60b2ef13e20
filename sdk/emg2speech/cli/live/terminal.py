"""The status line, the mute key and Ctrl-C."""

import os
import select
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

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
            with suppress(OSError):  # The terminal may have been closed.
                click.echo(f"\r{text[:width]:{width}}\r", err=True, nl=False)

    try:
        yield lambda status: show(f"{status}  [m]ute")
    finally:
        show("")


@contextmanager
def stop_request() -> Iterator[threading.Event]:
    """Ctrl-C sets the event, so that the sound is finished properly. A second one interrupts as usual.

    Closing the terminal sets it too, unless the command runs under nohup.
    """
    stop = threading.Event()

    def handle(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, handle))
        if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            # It often comes twice, from the kernel and from the shell.
            stack.callback(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, lambda *_: stop.set()))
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
        with open("/dev/tty", "rb", buffering=0) as keys:  # noqa: PTH123
            settings = termios.tcgetattr(keys)
            try:
                tty.setcbreak(keys.fileno())
                yield partial(_typed, keys)
            finally:
                with suppress(termios.error):  # The terminal may have been closed.
                    termios.tcsetattr(keys, termios.TCSAFLUSH, settings)


def _typed(keys: BinaryIO) -> str:
    with suppress(OSError):  # The terminal may have been closed.
        if select.select([keys], [], [], 0)[0]:
            return keys.read(64).decode(errors="ignore")
    return ""


def _in_foreground() -> bool:
    try:
        return os.tcgetpgrp(sys.stderr.fileno()) == os.getpgrp()
    except OSError:
        return False
