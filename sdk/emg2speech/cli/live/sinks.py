"""Where live speech goes. Each sink is opened with `with`, and finishes its sound on the way out."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from emg2speech import mel
from emg2speech.arrays import Float32
from emg2speech.cli.live.playback import Playback
from emg2speech.cli.pipes import refuse_terminal, write_to_pipe
from emg2speech.errors import OutputError

_SPEAKER_BLOCK_SAMPLES = 128


@dataclass(frozen=True)
class Sink:
    write: Callable[[Float32], object]
    waiting_seconds: Callable[[], float] = lambda: 0.0
    underruns: Callable[[], int] = lambda: 0


@contextmanager
def to_standard_output() -> Iterator[Sink]:
    """Raw 16-bit little-endian mono."""
    refuse_terminal()
    yield Sink(lambda samples: write_to_pipe(np.rint(32767 * samples).astype("<i2").tobytes()))


@contextmanager
def to_speakers(device: str | None, *, steady: bool, stopped: Callable[[], bool]) -> Iterator[Sink]:
    playback = Playback(steady=steady)

    def fill(out: Float32, frames: int, *_: Any) -> None:
        out[:, 0] = playback.read(frames)

    try:
        import sounddevice
    except OSError as error:
        raise OutputError("The speakers need PortAudio (apt install libportaudio2). Or give -o FILE.") from error
    with ExitStack() as stack:
        try:
            speakers = sounddevice.OutputStream(
                samplerate=mel.SAMPLE_RATE_HZ,
                blocksize=_SPEAKER_BLOCK_SAMPLES,
                device=int(device) if device and device.isdecimal() else device,
                channels=1,
                dtype="float32",
                latency="low",
                callback=fill,
            )
            stack.enter_context(speakers)
        except (sounddevice.PortAudioError, ValueError) as error:
            raise OutputError(
                f"Cannot open the speakers: {error}. Pick a --device from `python -m sounddevice`, or give -o FILE."
            ) from error
        yield Sink(playback.write, lambda: playback.seconds + speakers.latency, lambda: playback.underruns)
        while playback.seconds and speakers.active and not stopped():
            time.sleep(0.01)
