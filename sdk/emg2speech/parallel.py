"""A lazy parallel map. `Executor.map` would read all its input and hold all its results."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")


def map_in_order(
    function: Callable[[_In], _Out], items: Iterable[_In], pool: Executor | None, workers: int
) -> Iterator[_Out]:
    """Runs just far enough ahead of the caller to keep `workers` busy."""
    if pool is None:
        yield from map(function, items)
        return
    running: deque[Future[_Out]] = deque()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) >= 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()
