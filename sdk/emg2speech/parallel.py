"""Work on several cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_cores: ContextVar[tuple[Executor | None, int]] = ContextVar("cores", default=(None, 1))


def map_in_order(
    function: Callable[[_In], _Out], items: Iterable[_In], pool: Executor | None, workers: int
) -> Iterator[_Out]:
    """Runs just far enough ahead to keep `workers` busy. `Executor.map` would read and hold everything."""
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


@contextmanager
def lending(pool: Executor | None, workers: int) -> Iterator[None]:
    """Let `for_each` use a model's cores, however deep in the preprocessing it is called."""
    token = _cores.set((pool, workers))
    try:
        yield
    finally:
        _cores.reset(token)


def for_each(function: Callable[[_In], None], items: Sequence[_In]) -> None:
    """In one run of items for each core that is lent."""
    pool, workers = _cores.get()
    workers = min(workers, len(items))

    def run(share: int) -> None:
        for item in items[len(items) * share // workers : len(items) * (share + 1) // workers]:
            function(item)

    list(map_in_order(run, range(workers), pool if workers > 1 else None, workers))
