"""Greedy CTC decoding, for units, phones and text alike, and the stretching of units into frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emg2speech.arrays import Float32, Indices
from emg2speech.runners.base import Cursor
from emg2speech_engines.graph import Array

_LONGEST_UNIT_FRAMES = 200


def greedy(scores: Float32, previous: int = -1) -> Indices:
    """The likeliest symbol of each of (frames, symbols + 1), without repeats or blanks."""
    best = scores.argmax(axis=1)
    is_new = best != np.append(previous, best[:-1])
    blank = scores.shape[1] - 1
    kept: Indices = best[is_new & (best != blank)]
    return kept


def spread(durations: Float32, owed: float = 0.0) -> tuple[Indices, Float32, float]:
    """For each frame, the unit that its middle falls in and how far through; and the part of a frame left over."""
    lengths = np.clip(durations.astype(np.float64), 1e-3, _LONGEST_UNIT_FRAMES)
    ends = owed + np.cumsum(lengths)
    middles = np.arange(0.5, ends[-1])
    units = np.searchsorted(ends, middles)
    places = 1 - (ends[units] - middles) / lengths[units]
    return units, places.astype(np.float32), ends[-1] - len(middles)


class _HostRunner:
    def advance(self, cursors: Sequence[Cursor], final: bool) -> list[Array | None]:
        outputs = []
        for cursor in cursors:
            frames = cursor.held
            cursor.held = None
            out = None if frames is None or not frames.shape[1] else self._convert(np.asarray(frames)[0], cursor)
            outputs.append(out[None] if out is not None and len(out) else None)
        return outputs

    def _convert(self, frames: Float32, cursor: Cursor) -> Float32:
        raise NotImplementedError


@dataclass(frozen=True)
class GreedyRunner(_HostRunner):
    """From scores whose first head has `symbols`, to one frame of one number for each unit."""

    symbols: int

    def _convert(self, frames: Float32, cursor: Cursor) -> Float32:
        scores = frames[:, : self.symbols + 1]
        units = greedy(scores, -1 if cursor.state is None else cursor.state)
        cursor.state = int(scores[-1].argmax())
        return units[:, None].astype(np.float32)


class SpreadRunner(_HostRunner):
    """A unit's last feature is its duration in frames. Each of those frames gets the unit and its place in it."""

    def _convert(self, frames: Float32, cursor: Cursor) -> Float32:
        units, places, cursor.state = spread(frames[:, -1], cursor.state or 0.0)
        return np.column_stack([frames[units], places])


@dataclass(frozen=True)
class RelabelRunner(_HostRunner):
    """Each unit's symbol, if it has one."""

    symbols: Sequence[int | None]
    collapse: bool

    def _convert(self, frames: Float32, cursor: Cursor) -> Float32:
        kept = []
        for symbol in (self.symbols[int(unit)] for unit in frames[:, 0]):
            if symbol is not None and not (self.collapse and symbol == cursor.state):
                kept.append([symbol])
                cursor.state = symbol
        return np.array(kept, np.float32)
