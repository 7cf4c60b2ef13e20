"""The framings for sonar glasses, whose speakers repeat a chirp and whose microphones hear its echoes off the face."""

import math
from functools import lru_cache
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from emg2speech.arrays import Float32, Float64, Floats
from emg2speech.dsp import Sonar, chirp, echo_profiles, magnitude_changes, without_edges
from emg2speech.dsp.sonispeech import MARGIN_HZ
from emg2speech.parallel import ONE_CORE, Cores
from emg2speech.preprocessing.framing import Framing
from emg2speech.storage import Index, Positive

_Sample = Annotated[float, msgspec.Meta(ge=-1, le=1)]


class _Echoes(Framing, frozen=True, kw_only=True):
    """A frame is one chirp. It has a row of bins for each path from a speaker to a microphone."""

    finds_its_start = True
    hears_muscles = False
    bands_hz: tuple[tuple[Positive, Positive], ...] = ((18_000.0, 28_000.0), (29_000.0, 39_000.0))
    period: Annotated[int, msgspec.Meta(ge=16, le=10_000)] = 500  # Samples in a chirp.
    bins: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 80

    def check(self, rate_hz: float) -> None:
        if not self.bands_hz or max(map(max, self.bands_hz)) >= rate_hz / 2 or self.bins > self.period:
            raise ValueError("echo profiles need bands below half the sample rate, and no more bins than the period")

    def frame_shape(self, channels: int) -> tuple[int, ...]:
        return channels * len(self.bands_hz), self.bins

    def frame_rate_hz(self, rate_hz: float) -> float:
        return rate_hz / self.period

    def shortest_seconds(self, rate_hz: float) -> float:
        return 4 * self.period / rate_hz

    def played(self, rate_hz: float) -> Float64:
        """(speakers, period)"""
        return np.array([chirp(band, self.period, rate_hz) for band in self.bands_hz])

    def carrier(self, samples: int, rate_hz: float) -> Float64:
        return np.resize(self.played(rate_hz).sum(axis=0), (samples, 1))

    def ready_made(self, array: NDArray[Any], channels: int) -> NDArray[Any] | None:
        """Profiles come as (frames, paths, bins) or (frames, paths x bins)."""
        shape = self.frame_shape(channels)
        if array.shape[1:] == shape:
            array = array.reshape(len(array), math.prod(shape))
        return array if math.prod(shape) in array.shape and channels not in array.shape[1:] else None

    def channels_behind(self, columns: int) -> int:
        microphones, rest = divmod(columns, math.prod(self.frame_shape(1)))
        return columns if rest else microphones


class EchoProfiles(_Echoes, frozen=True, kw_only=True, tag="echo_profiles"):
    """The signed change in each echo, by microphone and then by speaker, from the direct sound on.

    Stored models read this. It is not what SoniSpeech's authors compute: that is `EchoDifferences`.
    """

    def __call__(self, signal: Floats, rate_hz: float, cores: Cores = ONE_CORE) -> Float32:
        return np.diff(echo_profiles(signal, self.bands_hz, self.period, self.bins, rate_hz, cores), axis=0)


class EchoDifferences(_Echoes, frozen=True, kw_only=True, tag="echo_differences"):
    """The change in each echo's magnitude, by speaker and then by microphone, as SoniSpeech's authors compute it."""

    first_bin: Index = 226  # The loudest path is at half the period.
    # What each speaker plays, if not a plain sweep of its band. Its phase changes every magnitude.
    chirps: tuple[tuple[_Sample, ...], ...] = ()

    def check(self, rate_hz: float) -> None:
        super().check(rate_hz)
        if not all(MARGIN_HZ < hz < rate_hz / 2 - MARGIN_HZ for band in self.bands_hz for hz in band):
            raise ValueError(f"the bands must be more than {MARGIN_HZ} Hz from 0 and from half the sample rate")
        if self.first_bin + self.bins > self.period:
            raise ValueError(f"first_bin and bins add up to more than the period of {self.period}")
        if self.chirps and [*map(len, self.chirps)] != [self.period] * len(self.bands_hz):
            raise ValueError(f"chirps needs {self.period} samples for each of the {len(self.bands_hz)} bands")

    def played(self, rate_hz: float) -> Float64:
        return np.array(self.chirps) if self.chirps else super().played(rate_hz)

    def ready_made(self, array: NDArray[Any], channels: int) -> NDArray[Any] | None:
        """Also as other people's code saves them, with all bins or only ours."""
        shape = self.frame_shape(channels)
        profiles = self._by_frame(array, channels)
        if profiles is None or not profiles.size:
            return super().ready_made(array, channels)
        if profiles.shape[2] != self.bins:
            profiles = profiles[:, :, self.first_bin : self.first_bin + self.bins].astype(np.float64)
            # The authors save the profiles and their changes in the same shape. Only the changes add up to nothing.
            if np.square(profiles.mean(axis=0)).mean() > 0.5 * np.square(profiles).mean():
                profiles = magnitude_changes(profiles)
        if len(profiles) and np.isfinite(profiles).all():  # The caller reports anything else.
            profiles = without_edges(profiles)
        return profiles.reshape(len(profiles), math.prod(shape))

    def channels_behind(self, columns: int) -> int:
        microphones, rest = divmod(columns, len(self.bands_hz) * self.period)
        return super().channels_behind(columns) if rest else microphones

    def __call__(self, signal: Floats, rate_hz: float, cores: Cores = ONE_CORE) -> Float32:
        return _sonar(self, rate_hz).changes(signal, cores)

    def _by_frame(self, array: NDArray[Any], channels: int) -> NDArray[Any] | None:
        """(frames, paths, bins), or None if it has no shape of profiles."""
        speakers = len(self.bands_hz)
        paths = speakers * channels
        for bins in (self.bins, self.period):
            if array.shape[1:] == (paths, bins) or (array.shape[1:] == (paths * bins,) and len(array) != channels):
                return array.reshape(len(array), paths, bins)
            if array.shape[:-1] in ((paths, bins), (paths * bins,)) and array.shape[-1] != channels:
                return array.reshape(paths, bins, array.shape[-1]).transpose(2, 0, 1)
            if array.shape[:-2] in ((speakers, channels), (paths,)) and array.shape[-1] == bins:
                return array.reshape(paths, array.shape[-2], bins).swapaxes(0, 1)
        return None


@lru_cache(maxsize=16)
def _sonar(step: EchoDifferences, rate_hz: float) -> Sonar:
    return Sonar(step.played(rate_hz), step.bands_hz, range(step.first_bin, step.first_bin + step.bins), rate_hz)
