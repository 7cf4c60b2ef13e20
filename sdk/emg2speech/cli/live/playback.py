"""The buffer between the amplifier's clock and the sound card's."""

import threading

import numpy as np

from emg2speech import mel
from emg2speech.arrays import Float32

_CUSHION_SAMPLES = 200  # One block of the sound card's, and a second's drift.
_WINDOW_SAMPLES = mel.SAMPLE_RATE_HZ
_SKIP_SAMPLES = 1100  # More spare than this is skipped. Less is played a little fast.
_STRETCH = 1 / 256  # At most a fifteenth of a semitone.


class Playback:
    """Holds just enough that the emptiest moment of each second still has a small cushion.

    Without `steady`, sound comes in phrases: all of it is played, and a gap is no underrun.
    """

    def __init__(self, *, steady: bool) -> None:
        self.underruns = 0
        self._steady = steady
        self._lock = threading.Lock()
        self._held: Float32 = np.empty(0, np.float32)
        self._starved = True
        self._lowest = np.inf
        self._played = 0
        self._spare = 0

    @property
    def seconds(self) -> float:
        return len(self._held) / mel.SAMPLE_RATE_HZ

    def write(self, samples: Float32) -> None:
        with self._lock:
            self._held = np.concatenate([self._held, samples])

    def read(self, count: int) -> Float32:
        """Exactly `count` samples, with silence for any that are missing."""
        with self._lock:
            if self._spare > _SKIP_SAMPLES:
                self._held = self._held[self._spare :]
                self._spare = 0
            most = max(1, round(count * _STRETCH))
            extra = min(max(self._spare, -most), most) if count > 1 and len(self._held) >= count + most else 0
            taken = self._held[: count + extra]
            self._held = self._held[count + extra :]
            self._spare -= extra
            starved = len(taken) < count + extra
            self.underruns += self._steady and starved and not self._starved
            self._starved = starved
            self._lowest = min(self._lowest, len(self._held))
            self._played += count
            if self._steady and self._played >= _WINDOW_SAMPLES:
                self._spare = int(self._lowest) - _CUSHION_SAMPLES
                self._lowest = np.inf
                self._played = 0
        if extra:
            return np.interp(np.linspace(0, len(taken) - 1, count), np.arange(len(taken)), taken).astype(np.float32)
        return np.pad(taken, (0, count - len(taken)))
