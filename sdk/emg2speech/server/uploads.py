"""Whole recordings over HTTP."""

import asyncio
import io
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import HTTPException, Query, Request
from starlette.requests import ClientDisconnect

from emg2speech.errors import BundleError, Emg2SpeechError, EngineError
from emg2speech.recordings import Ceiling, InputOptions, Recording, at_most
from emg2speech.recordings.untrusted import read_untrusted
from emg2speech.runtime import Pipeline
from emg2speech.server.limits import Limits
from emg2speech.server.metrics import Metrics

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Described:
    """What a client says of the recording in a request's body. Each defaults to the file's own, else to the model's."""

    name: Annotated[str, Query(max_length=255, description="The file's name, whose ending tells its format")] = ""
    sample_rate: float | None = None
    units: Annotated[str | None, Query(max_length=20, description="nV, uV, mV, V or raw")] = None
    mains_hz: float | None = None
    channels: Annotated[str | None, Query(description="Names or positions from 0, in the model's order")] = None

    @property
    def options(self) -> InputOptions:
        return {
            "sample_rate": self.sample_rate,
            "units": self.units,
            "mains_hz": self.mains_hz,
            "channels": self.channels,
        }


class Uploads:
    def __init__(self, pipeline: Pipeline, limits: Limits, metrics: Metrics) -> None:
        self._pipeline = pipeline
        self._limits = limits
        self._metrics = metrics
        self._count = 0
        self._thread = ThreadPoolExecutor(1)

    async def answer(self, request: Request, described: Described, work: Callable[[Recording], _Result]) -> _Result:
        started = time.perf_counter()
        status = 500
        try:
            result = await self._answer(request, described, work)
            status = 200
            return result
        except HTTPException as error:
            status = error.status_code
            raise
        finally:
            self._metrics.requests.labels(request.scope["route"].path, status).inc()
            self._metrics.request_seconds.observe(time.perf_counter() - started)

    def close(self) -> None:
        self._thread.shutdown()

    async def _answer(self, request: Request, described: Described, work: Callable[[Recording], _Result]) -> _Result:
        if self._count >= self._limits.requests:
            raise HTTPException(429, f"{self._count} recordings are under way. Try again.", {"Retry-After": "1"})
        self._count += 1
        try:
            file = await self._body(request)
            file.name = described.name or "The recording"
            return await asyncio.wrap_future(self._thread.submit(self._read_and_work, file, described.options, work))
        except EngineError as error:
            raise HTTPException(500, str(error)) from error
        except Emg2SpeechError as error:
            raise HTTPException(404 if isinstance(error, BundleError) else 422, str(error)) from error
        finally:
            self._count -= 1

    async def _body(self, request: Request) -> io.BytesIO:
        limits = self._limits
        too_large = HTTPException(
            413, f"The recording is past the limit of {limits.upload_bytes / 1e6:g} MB. Split it."
        )
        if int(request.headers.get("content-length", 0)) > limits.upload_bytes:
            raise too_large
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, "Send the file itself as the body, as curl's --data-binary does, and not a form.")
        file = io.BytesIO()
        try:
            async with asyncio.timeout(limits.upload_seconds):
                async for block in request.stream():
                    if file.tell() + len(block) > limits.upload_bytes:
                        raise too_large
                    file.write(block)
        except (TimeoutError, ClientDisconnect) as error:
            raise HTTPException(408, f"The recording did not come within {limits.upload_seconds:g} s.") from error
        file.seek(0)
        return file

    def _read_and_work(self, file: io.BytesIO, options: InputOptions, work: Callable[[Recording], _Result]) -> _Result:
        """The limits hold for the work too, since a recording's gaps count, and only mending shows them."""
        with at_most(Ceiling(size_bytes=self._limits.decoded_bytes, seconds=self._limits.recording_seconds)):
            with file:
                recording = read_untrusted(file, options)
            return work(recording)
