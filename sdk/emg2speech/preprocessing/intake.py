"""A stream's way into a model: each chunk is filtered at once, and each second is held to the model's training."""

from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from emg2speech.arrays import Float64
from emg2speech.dsp import CausalFilter
from emg2speech.errors import RecordingError
from emg2speech.preprocessing.hum import settled_notches
from emg2speech.preprocessing.pairing import CausalStep, Pairing, check_finite
from emg2speech.preprocessing.proof import Misfit
from emg2speech.recordings import empty_rows, faulty_channels

_WINDOW_SECONDS = 1.0
_LARGEST_VALUE = 1e12
_SILENCING_MISFITS = 2  # One alone is a knock on an electrode, and is over by the time it is seen.


@dataclass(frozen=True, kw_only=True)
class Intake:
    """A value: `push` gives the next one, so a chunk that is refused changes nothing."""

    feed: Pairing  # Of a recording with no samples.
    scale: float
    filters: list[CausalStep]
    hum_hz: list[float]
    notches: CausalFilter
    last_row: Float64 | None = None
    unsent_rows: int = 0  # Empty ones, from before the source's first sample.
    # The window so far, in chunks, before and after the filters.
    raw: tuple[Float64, ...] = ()
    raw_rows: int = 0
    filtered: tuple[Float64, ...] = ()
    faults: dict[int, str] = field(default_factory=dict)
    # Until a window of speech has fitted, one that does not is refused. After that, they are only not spoken.
    has_fitted: bool = False
    misfits: int = 0  # In a row.
    # What the last chunk gave.
    signal: Float64 = field(default_factory=lambda: np.empty(0))
    warnings: tuple[str, ...] = ()

    @classmethod
    def start(cls, feed: Pairing) -> "Intake":
        nothing = np.empty((0, feed.spec.channels))
        hum_hz = feed.hum_hz(nothing)
        notches = settled_notches(hum_hz, nothing, feed.rate_hz())
        return cls(feed=feed, scale=feed.voltage_scale(), filters=feed.causal_steps(), hum_hz=hum_hz, notches=notches)

    def push(self, chunk: Float64) -> "Intake":
        """`chunk` is (samples, channels)."""
        check_finite(chunk, "The chunk")
        self._check_size(chunk)
        samples, unsent_rows = self._without_empty_rows(chunk)
        after = replace(
            self,
            last_row=samples[-1] if len(samples) else self.last_row,
            unsent_rows=unsent_rows,
            raw=(*self.raw, samples) if len(samples) else self.raw,
            raw_rows=self.raw_rows + len(samples),
            warnings=(),
        )
        is_full = after.raw_rows >= self._window_rows
        # Hum is listened for at the half too, since it spoils the speech until it is heard.
        if not (is_full or self.raw_rows < self._window_rows / 2 <= after.raw_rows):
            return after._filtering(samples)
        window = np.concatenate(after.raw)
        after = after._hearing_hum(window, len(samples))._filtering(samples)
        return after._judging(window) if is_full else after

    def after_refusal(self, chunk_rows: int) -> "Intake":
        """If the fault lay mostly in earlier chunks, they must not condemn later ones, nor may those be spoken yet."""
        return self if self.raw_rows < chunk_rows else replace(Intake.start(self.feed), misfits=_SILENCING_MISFITS)

    @property
    def is_spoken(self) -> bool:
        return self.misfits < _SILENCING_MISFITS

    @property
    def _window_rows(self) -> int:
        return round(_WINDOW_SECONDS * self.feed.rate_hz())

    def _check_size(self, chunk: Float64) -> None:
        """At once, since an overflow in the model would fail every stream of its batch."""
        peak = float(np.abs(chunk).max(initial=0))
        if peak * self.scale > _LARGEST_VALUE:
            raise RecordingError(
                f"{self.feed.recording.name} has a value of {peak:.2g}, which no amplifier gives. "
                "Check the samples' type and unit."
            )

    def _without_empty_rows(self, chunk: Float64) -> tuple[Float64, int]:
        """Each takes the row before it. Those before the first sample wait for that, and take it.

        A straight line, as in a file, would make the speech depend on where the chunks are cut.
        """
        empty = empty_rows(chunk)
        if not empty.any() and not self.unsent_rows:
            return chunk, 0
        if self.last_row is None and empty.all():
            return chunk[:0], min(self.unsent_rows + len(chunk), self._window_rows)
        first = chunk[empty.argmin()] if self.last_row is None else self.last_row
        latest = np.maximum.accumulate(np.where(empty, 0, np.arange(1, len(chunk) + 1)))
        return np.vstack([first, chunk])[np.concatenate([np.zeros(self.unsent_rows, int), latest])], 0

    def _hearing_hum(self, window: Float64, new_rows: int) -> "Intake":
        """A line stays removed once it has been heard, since speech may hide it."""
        hum_hz = sorted({*self.hum_hz, *self.feed.hum_hz(window)})
        if hum_hz == self.hum_hz:
            return self
        notches = settled_notches(hum_hz, window, self.feed.rate_hz())
        earlier = notches.push(window[: len(window) - new_rows])
        # The window is judged as it would have been without the hum.
        again = replace(self, filters=self.feed.causal_steps(), notches=CausalFilter(), filtered=())._filtering(earlier)
        return replace(self, hum_hz=hum_hz, notches=notches, filtered=again.filtered)

    def _filtering(self, samples: Float64) -> "Intake":
        notches = copy(self.notches)
        filters = [copy(step) for step in self.filters]
        signal = notches.push(samples) if self.hum_hz else samples
        for step in filters:
            signal = step.push(signal)
        signal *= self.scale
        # The features may overwrite `signal`.
        filtered = (*self.filtered, signal.copy()) if len(signal) else self.filtered
        return replace(self, notches=notches, filters=filters, filtered=filtered, signal=signal)

    def _judging(self, window: Float64) -> "Intake":
        faults = faulty_channels(window)
        warnings = self.feed.findings({index: fault for index, fault in faults.items() if index not in self.faults})
        after = replace(self, raw=(), raw_rows=0, filtered=(), faults=faults, warnings=tuple(warnings))
        if not np.ptp(window, axis=0).any():  # A source that has stopped says nothing of its unit.
            return after
        try:
            drift = self.feed.prove(np.concatenate(self.filtered), set(faults), is_live=True)
        except Misfit as error:
            if not self.has_fitted:
                raise
            after = replace(after, misfits=self.misfits + 1)
            if self.is_spoken and not after.is_spoken:
                return replace(after, warnings=(*warnings, f"{error} It is not spoken until it fits again."))
            return after
        is_speech = drift is None or drift.spectrum_db is not None
        return replace(after, has_fitted=self.has_fitted or is_speech, misfits=0)
