"""The preprocessing steps that change values but not shapes. Each may overwrite its input."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import msgspec
import numpy as np

from emg2speech.arrays import Floats
from emg2speech.dsp import CausalFilter
from emg2speech.preprocessing.step import Step
from emg2speech.storage import Index, Positive

_FLAT_BELOW = 1e-6  # Of the loudest channel. What filters leave of a dead one must not be amplified.


class _Pointwise(Step, frozen=True):
    def start(self, rate_hz: float) -> Callable[[Floats], Floats]:
        return partial(self, rate_hz=rate_hz)

    def __call__(self, signal: Floats, rate_hz: float) -> Floats:
        raise NotImplementedError


class ZeroChannels(_Pointwise, frozen=True, kw_only=True, tag="zero_channels"):
    """Silence the channels that training left out, counted from 0."""

    channels: tuple[Index, ...]

    def __call__(self, signal: Floats, rate_hz: float) -> Floats:
        signal[..., list(self.channels)] = 0
        return signal


class SoftClip(_Pointwise, frozen=True, kw_only=True, tag="soft_clip"):
    """limit * tanh(gain * x / limit)"""

    gain: Positive = 0.05
    limit: Positive = 50.0

    def __call__(self, signal: Floats, rate_hz: float) -> Floats:
        signal *= self.gain / self.limit
        np.tanh(signal, out=signal)
        signal *= self.limit
        return signal


class Log(_Pointwise, frozen=True, kw_only=True, tag="log"):
    """For powers: log(x + floor)."""

    floor: Positive = 1e-3

    def __call__(self, signal: Floats, rate_hz: float) -> Floats:
        signal += self.floor
        return np.log(signal, out=signal)


class ZScore(Step, frozen=True, kw_only=True, tag="z_score"):
    """Each channel by its mean and standard deviation over the whole recording."""

    def __call__(self, signal: Floats, rate_hz: float) -> Floats:
        signal -= signal.mean(axis=0)
        return _over_root(signal, np.array([np.einsum("s,s", channel, channel) for channel in signal.T]) / len(signal))


class RunningNorm(Step, frozen=True, kw_only=True, tag="running_norm"):
    """Each channel by its root mean square so far, forgetting with this time constant."""

    seconds: Annotated[float, msgspec.Meta(ge=0.1, le=3600)] = 5.0

    def start(self, rate_hz: float) -> Callable[[Floats], Floats]:
        memory = float(np.exp(-1 / (self.seconds * rate_hz)))
        mean = CausalFilter(((1 - memory, 0, 0, -memory, 0),))
        count = 0

        def push(signal: Floats) -> Floats:
            nonlocal count
            if not count and len(signal):
                mean.push(np.zeros((1, signal.shape[1])))  # It starts from nothing, which `weights` makes up for.
            weights = 1 - memory ** np.arange(count + 1, count + len(signal) + 1)
            count += len(signal)
            return _over_root(signal, mean.push(np.square(signal)) / weights[:, None])

        return push

    def __call__(self, signal: Floats, rate_hz: float) -> Floats:
        return self.start(rate_hz)(signal)


class UnitPower(Step, frozen=True, kw_only=True, tag="unit_power"):
    """One gain for the whole recording, which brings its mean square to 1."""

    def __call__(self, signal: Floats, rate_hz: float) -> Floats:
        return _over_root(signal, np.square(signal).mean(dtype=np.float64).reshape(1))


def _over_root(signal: Floats, powers: Floats) -> Floats:
    live = powers > _FLAT_BELOW**2 * powers.max(axis=-1, keepdims=True, initial=0)
    signal *= (np.where(live, powers, np.inf) ** -0.5).astype(signal.dtype, copy=False)
    return signal
