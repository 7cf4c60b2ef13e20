"""One WebSocket: EMG in, and audio and words out."""

import asyncio
from collections.abc import Coroutine
from contextlib import ExitStack, closing, suppress
from typing import Any

import msgspec
import numpy as np
from starlette import status
from starlette.websockets import WebSocket, WebSocketDisconnect

from emg2speech.conversation import Conversation
from emg2speech.errors import Emg2SpeechError, EngineError, RecordingError
from emg2speech.recordings import Electrodes, Recording
from emg2speech.runtime import Pipeline
from emg2speech.server.amplifier import Amplifier
from emg2speech.server.batcher import Batcher
from emg2speech.server.client import Client, receive
from emg2speech.server.inbox import Inbox
from emg2speech.server.limits import Limits
from emg2speech.server.messages import Start, encoded
from emg2speech.server.metrics import Metrics
from emg2speech.server.site import accept
from emg2speech.sources import Source

_STARTING_SECONDS = 10
_LAST_WORDS_SECONDS = 1


class Streams:
    def __init__(self, pipeline: Pipeline, limits: Limits, metrics: Metrics, amplifier: Amplifier | None) -> None:
        self._pipeline = pipeline
        self._limits = limits
        self._metrics = metrics
        self._amplifier = amplifier
        self._count = 0
        # Each stream may have one thread that waits for its amplifier, and one that speaks a phrase.
        self._batcher = Batcher(metrics, streams=2 * limits.streams)
        metrics.streams.set_function(lambda: self._count)

    async def serve(self, socket: WebSocket) -> None:
        await accept(socket)
        if self._count >= self._limits.streams:
            reason = f"The server has its {self._limits.streams} streams. Try again later."
            await self._end(socket, status.WS_1013_TRY_AGAIN_LATER, reason)
            return
        self._count += 1
        try:
            await self._converse(socket)
        except WebSocketDisconnect:
            self._metrics.ended_streams.labels(status.WS_1000_NORMAL_CLOSURE).inc()
        except TimeoutError:
            await self._end(socket, status.WS_1008_POLICY_VIOLATION, "The client sent or took nothing for too long.")
        except EngineError as error:
            await self._end(socket, status.WS_1011_INTERNAL_ERROR, str(error))
        except (Emg2SpeechError, msgspec.DecodeError) as error:
            await self._end(socket, status.WS_1008_POLICY_VIOLATION, str(error))
        finally:
            self._count -= 1

    def close(self) -> None:
        self._batcher.close()

    async def _converse(self, socket: WebSocket) -> None:
        first = await receive(socket, _STARTING_SECONDS)
        if isinstance(first, bytes):
            raise RecordingError('Send {"type": "start"} before any samples.')
        start = msgspec.json.decode(first, type=Start)
        with ExitStack() as stack:
            source = stack.enter_context(closing(await self._open_amplifier())) if start.source == "amplifier" else None
            about = source.about if source else _about(start, self._pipeline, self._limits)
            conversation = Conversation.from_pipeline(
                self._pipeline, about, gate=start.gate, keep_time=False, output_rate=start.output_rate
            )
            client = Client(
                socket=socket,
                conversation=conversation,
                inbox=Inbox(conversation.sample_rate, self._limits),
                electrodes=Electrodes(conversation.channel_names, conversation.sample_rate) if start.status else None,
                batcher=self._batcher,
                limits=self._limits,
                metrics=self._metrics,
            )
            await client.send(
                encoded(
                    "ready",
                    channels=conversation.channels,
                    sample_rate=conversation.sample_rate,
                    output_rate=conversation.output_rate,
                    latency_seconds=self._pipeline.latency_seconds,
                )
            )
            listening = [client.listen(source), client.read(None)] if source else [client.read(start.sample_format)]
            await _until_one_fails(client.speak(), *listening)

    async def _open_amplifier(self) -> Source:
        amplifier = self._amplifier
        if not amplifier:
            raise RecordingError("The server has no amplifier. Start it with --source, or send samples.")
        return await self._batcher.alone(lambda: amplifier.open(self._pipeline))

    async def _end(self, socket: WebSocket, code: int, reason: str) -> None:
        self._metrics.ended_streams.labels(code).inc()
        with suppress(WebSocketDisconnect, RuntimeError, TimeoutError):  # It has gone, or does not read.
            async with asyncio.timeout(_LAST_WORDS_SECONDS):
                await socket.send_text(encoded("error", message=reason))
                await socket.close(code)


def _about(start: Start, pipeline: Pipeline, limits: Limits) -> Recording:
    channels = len(start.channel_names or ()) or pipeline.input.channels
    values = channels * (start.sample_rate or pipeline.input.sample_rate_hz)
    if values > limits.values_a_second:
        raise RecordingError(
            f"The stream has {values:,.0f} values a second, past the limit of {limits.values_a_second:,}."
        )
    return Recording(
        np.empty(0),
        sample_rate=start.sample_rate,
        units=start.units,
        mains_hz=start.mains_hz,
        channel_names=start.channel_names,
        name="The stream",
    )


async def _until_one_fails(*work: Coroutine[Any, Any, None]) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            for each in work:
                group.create_task(each)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
