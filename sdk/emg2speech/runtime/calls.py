"""The calls into a model, which may be closed while other threads use it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from emg2speech.errors import EngineError
from emg2speech_engines.graph import GraphError


class Calls:
    """After `close`, new calls are refused, and the last of those under way runs `when_closed`."""

    def __init__(self, name: str, *, when_closed: Callable[[], None]) -> None:
        self._name = name
        self._when_closed = when_closed
        self._lock = threading.RLock()  # A signal handler may close it.
        self._running = 0
        self._is_closed = False

    @contextmanager
    def one(self) -> Iterator[None]:
        """An engine's failure in it becomes the SDK's own error."""
        with self._lock:
            self._running += 1
        try:
            if self._is_closed:
                raise EngineError(f"{self._name} has been closed. Load it again.")
            yield
        except GraphError as error:
            raise EngineError(str(error)) from error
        finally:
            with self._lock:
                self._running -= 1
                self._free_if_done()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._free_if_done()

    def _free_if_done(self) -> None:
        if self._is_closed and not self._running:
            self._when_closed()
