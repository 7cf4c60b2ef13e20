"""Mend a live source's lost samples, and tell when there are too many to speak."""

import numpy as np

from emg2speech.arrays import Float64
from emg2speech.errors import RecordingError
from emg2speech.recordings import LONG_GAP_SECONDS, MOST_LOST_SHARE, empty_rows, fill_in

_MEMORY_SECONDS = 1.0


class Losses:
    """A value is lost if it is not finite, or in an empty row."""

    def __init__(self, channels: int, rate_hz: float, name: str) -> None:
        self.samples = 0
        self.too_many = False  # In the last piece.
        self._name = name
        self._rate_hz = rate_hz
        self._long_gap = round(LONG_GAP_SECONDS * rate_hz)
        self._memory = round(_MEMORY_SECONDS * rate_hz)
        self._last_good = np.full(channels, np.nan)
        self._recent = np.empty(0, bool)
        self._has_started = False

    def mended(self, piece: Float64) -> Float64:
        """With straight lines through what is lost. Rows from before each channel's first value are dropped."""
        good = np.isfinite(piece) & ~empty_rows(piece)[:, None]
        lost = np.count_nonzero(good, axis=1) < good.shape[1]
        self.samples += int(lost.sum())
        if lost.any():
            piece = self._interpolated(piece, good)
        if len(piece):
            self._last_good = piece[-1]
            self._judge(lost[-len(piece) :])
        return piece

    def _interpolated(self, piece: Float64, good: np.ndarray) -> Float64:
        samples = np.vstack([self._last_good, np.where(good, piece, np.nan)])
        is_known = np.isfinite(samples)
        has_started = np.all(np.logical_or.accumulate(is_known), axis=1)
        if has_started.any():
            for channel, known in zip(samples.T, is_known.T, strict=True):
                fill_in(channel, known)
        whole: Float64 = samples[1:][has_started[1:]]
        return whole

    def _judge(self, lost: np.ndarray) -> None:
        self._recent = np.concatenate([self._recent, lost])[-self._memory :]
        self.too_many = False
        share = 0.0
        if self._recent.any():
            edges = np.flatnonzero(np.diff(self._recent, prepend=False, append=False))
            starts, stops = edges.reshape(-1, 2).T
            sizes = stops - starts
            # A gap may have begun before the memory does, or be the first part of a long one.
            is_brief = (sizes < self._long_gap) & (starts > 0) & (stops < len(self._recent))
            share = sizes[is_brief].sum() / max(len(self._recent), self._memory // 4)
            is_in_long_gap = sizes[-1] >= self._long_gap and stops[-1] > len(self._recent) - len(lost) // 2 - 1
            self.too_many = bool(share > MOST_LOST_SHARE or is_in_long_gap)
        if not self._has_started and len(self._recent) == self._memory:
            self._has_started = True
            if share > MOST_LOST_SHARE:
                raise RecordingError(
                    f"{self._name} lost {share:.0%} of its samples in its first second. Check the amplifier's link, "
                    f"and that its rate is {self._rate_hz:g} Hz."
                )
