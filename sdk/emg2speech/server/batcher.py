"""Advance every conversation that has a chunk waiting, as one batch."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from numpy.typing import NDArray

from emg2speech.conversation import Conversation, Reply, push_each
from emg2speech.server.metrics import Metrics

_Result = TypeVar("_Result")


class Batcher:
    """No chunk waits for company: a batch is whatever came while the last one ran."""

    def __init__(self, metrics: Metrics, *, streams: int) -> None:
        self._metrics = metrics
        self._batch_thread = ThreadPoolExecutor(1)
        self._other_threads = ThreadPoolExecutor(streams)
        self._waiting: dict[Conversation, tuple[NDArray[Any], asyncio.Future[Reply]]] = {}
        self._running: asyncio.Task[None] | None = None

    async def push(self, conversation: Conversation, chunk: NDArray[Any]) -> Reply:
        if conversation.is_by_phrase:  # A phrase takes long, and would hold up a batch.
            return await self.alone(lambda: conversation.push(chunk))
        reply = asyncio.get_running_loop().create_future()
        self._waiting[conversation] = (chunk, reply)
        if not self._running or self._running.done():
            self._running = asyncio.create_task(self._run())
        return await reply  # type: ignore[no-any-return]

    async def alone(self, work: Callable[[], _Result]) -> _Result:
        return await asyncio.get_running_loop().run_in_executor(self._other_threads, work)

    def close(self) -> None:
        self._batch_thread.shutdown()
        self._other_threads.shutdown()

    async def _run(self) -> None:
        while self._waiting:
            batch = self._waiting
            self._waiting = {}
            chunks = [chunk for chunk, _ in batch.values()]
            try:
                results = await asyncio.get_running_loop().run_in_executor(
                    self._batch_thread, self._advance, list(batch), chunks
                )
            except Exception as error:  # Those who wait must hear of it, whatever it is.
                results = [error] * len(batch)
            for (_, reply), result in zip(batch.values(), results, strict=True):
                if reply.cancelled():
                    continue
                if isinstance(result, Exception):
                    reply.set_exception(result)
                else:
                    reply.set_result(result)
            # Those just answered may have more, and then join this batch and not the next.
            await asyncio.sleep(0)

    def _advance(self, conversations: list[Conversation], chunks: list[NDArray[Any]]) -> list[Reply | Exception]:
        self._metrics.batch_size.observe(len(conversations))
        with self._metrics.batch_seconds.time():
            return list(push_each(conversations, chunks))
