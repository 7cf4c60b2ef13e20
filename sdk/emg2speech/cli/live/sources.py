"""Where live EMG comes from. `read` waits briefly and returns (samples, channels): maybe empty, None at the end."""

import os
import queue
import threading
import time
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from emg2speech.errors import RecordingError
from emg2speech.preprocessing import Feed
from emg2speech.recordings import Channels, Recording, pick

_WAIT_SECONDS = 0.05
_REPLAY_SECONDS = 0.004
_SEARCH_SECONDS = 10.0


class Source(Protocol):
    about: Recording  # Its name, rate and unit, with no samples.

    def read(self) -> NDArray[Any] | None: ...


class Replay:
    """A recording, at the speed at which it was made."""

    def __init__(self, feed: Feed) -> None:
        self.about = replace(feed.recording, samples=np.empty(0))
        self._samples = feed.samples()
        self._rate_hz = feed.recording.sample_rate or feed.spec.sample_rate_hz
        self._started: float | None = None
        self._sent = 0

    def read(self) -> NDArray[Any] | None:
        if self._sent >= len(self._samples):
            return None
        self._started = self._started or time.monotonic()
        time.sleep(_REPLAY_SECONDS)
        start = self._sent
        self._sent = int((time.monotonic() - self._started) * self._rate_hz)
        return self._samples[start : self._sent]


class RawInput:
    """Interleaved little-endian samples from a file descriptor."""

    def __init__(self, descriptor: int, channels: int, sample_format: str) -> None:
        self.about = Recording(np.empty(0), name="Standard input")
        self._type = np.dtype((np.dtype(sample_format).newbyteorder("<"), (channels,)))
        self._blocks: queue.Queue[bytes] = queue.Queue(64)
        self._partial = b""
        # On a thread, because Windows cannot poll a pipe, and a silent source must not freeze the display.
        threading.Thread(target=self._pump, args=(descriptor,), daemon=True).start()

    def read(self) -> NDArray[Any] | None:
        try:
            block = self._blocks.get(timeout=_WAIT_SECONDS)
        except queue.Empty:
            return np.empty(0, self._type)
        if not block:
            return None
        data = self._partial + block
        whole = len(data) - len(data) % self._type.itemsize
        self._partial = data[whole:]
        return np.frombuffer(data[:whole], self._type)

    def _pump(self, descriptor: int) -> None:
        try:
            while block := os.read(descriptor, 1 << 16):
                self._blocks.put(block)
        finally:
            self._blocks.put(b"")


class LslInlet:
    """A Lab Streaming Layer stream, by name or as the only regularly sampled one in reach."""

    def __init__(self, name: str | None, channels: Channels | None) -> None:
        import pylsl

        self._lost = pylsl.util.LostError
        found = _find_stream(pylsl, name)
        self._inlet = pylsl.StreamInlet(found, max_chunklen=1, as_numpy=True)
        try:
            info = self._inlet.info(_SEARCH_SECONDS)
            self._inlet.open_stream(_SEARCH_SECONDS)
        except (pylsl.util.TimeoutError, self._lost) as error:
            raise RecordingError(f"The LSL stream {found.name()!r} does not answer. Check the firewall.") from error
        count = info.channel_count()
        source = f"The LSL stream {found.name()!r}"
        labels, stated = (
            [*(values or []), *[None] * count] for values in (info.get_channel_labels(), info.get_channel_units())
        )
        names = [label or str(index) for index, label in enumerate(labels[:count])]
        self._picked = list(range(count)) if channels is None else pick(channels, names, source)
        units = {stated[index] for index in self._picked}
        self.about = Recording(
            np.empty(0),
            sample_rate=info.nominal_srate(),
            units=units.pop() if len(units) == 1 else None,
            name=source,
        )

    def read(self) -> NDArray[Any] | None:
        try:
            samples: NDArray[Any] = self._inlet.pull_chunk(_WAIT_SECONDS, min_samples=1)[0]
        except self._lost:  # Only if the outlet has no source_id. With one, liblsl waits for it to return.
            return None
        return samples[:, self._picked]


def _find_stream(pylsl: Any, name: str | None) -> Any:
    deadline = time.monotonic() + _SEARCH_SECONDS
    while True:
        streams = [s for s in pylsl.resolve_streams() if s.nominal_srate() and s.channel_format() != pylsl.cf_string]
        matching = [stream for stream in streams if name in (None, stream.name())]
        if matching or time.monotonic() > deadline:
            break
    if len(matching) != 1:
        wanted = f"named {name!r}" if name else "with a regular rate"
        seen = ", ".join(sorted(f"lsl:{stream.name()}" for stream in streams)) or "none"
        raise RecordingError(f"Expected one LSL stream {wanted}, but found {len(matching)}. In reach: {seen}.")
    return matching[0]
