"""How far a recording's fingerprint is from that of a model's training. docs/recordings.md explains the limits."""

from dataclasses import dataclass

import numpy as np

from emg2speech.arrays import Float64
from emg2speech.preprocessing.fingerprint import Fingerprint

_LOUDER_LIMIT_DB = 8
# A recording is too faint only if its pauses are too, since it may be mostly rest.
_FAINTER_LIMIT_DB = 10
_QUIET_LIMIT_DB = 8
# A face at rest may be quieter than any pause that training had.
_RESTING_LIMIT_DB = 18
_RESTING_RANGE_DB = 4  # By chance alone, loud blocks are about 3 dB above quiet ones.
_CHANNEL_LIMIT_DB = 35  # One muscle may work while the others rest.
_SPECTRUM_LIMIT_DB = 2
_SPECTRUM_CHANCE_DB = 1.2  # What chance adds to that in one second.
_SHORTEST_SPECTRUM_SECONDS = 0.75
_ORDER_LIMIT_DB = 2
_SHORTEST_ORDERED_SECONDS = 1.5  # A single word may use few of the muscles.
_ACTIVE_DB = 7  # Above rest.


@dataclass(frozen=True, kw_only=True)
class Drift:
    """Each `excess` is 1 at its limit."""

    level_db: float  # Over all channels.
    level_excess: float
    channels_db: dict[int, float]  # Each channel's, beside that.
    spectrum_db: float | None  # None if it is brief, or at rest, when it would be the amplifier's.
    spectrum_excess: float
    order_excess: float  # How much better most channels fit another's place.

    def excess(self, *, with_levels: bool) -> float:
        """The worst of them."""
        levels = [self.level_excess, self.order_excess, *map(channel_excess, self.channels_db.values())]
        return max([self.spectrum_excess, *levels] if with_levels else [self.spectrum_excess])


def channel_excess(decibels: float) -> float:
    return abs(decibels) / _CHANNEL_LIMIT_DB


def drift_of(found: Fingerprint, usual: Fingerprint, channels: list[int], *, seconds: float, is_live: bool) -> Drift:
    """Over `channels`, of which there is at least one. A live source may be at rest, whatever it looks like."""
    loud = in_decibels(found.loud)[channels]
    quiet = in_decibels(found.quiet)[channels]
    spectra = np.array(found.spectra_db)[channels]
    usual_loud = in_decibels(usual.loud)[channels]
    usual_quiet = in_decibels(usual.quiet)[channels]
    usual_spectra = np.array(usual.spectra_db)[channels]
    level_db = middle(loud - usual_loud)
    quiet_db = middle(quiet - usual_quiet)
    range_db = middle(loud - quiet)
    is_active = seconds >= _SHORTEST_SPECTRUM_SECONDS and max(range_db, middle(loud - usual_quiet)) > _ACTIVE_DB
    may_be_resting = is_live or range_db < _RESTING_RANGE_DB
    faintness = -quiet_db / (_RESTING_LIMIT_DB if may_be_resting else _QUIET_LIMIT_DB)

    spectrum_db = float(np.std(np.median(spectra - usual_spectra, axis=0)))
    spectrum_limit_db = _SPECTRUM_LIMIT_DB + _SPECTRUM_CHANCE_DB / seconds**0.5
    spectrum_excess = spectrum_db / spectrum_limit_db if is_active else 0

    order_db = 0.0
    if is_active and seconds >= _SHORTEST_ORDERED_SECONDS:
        order_db = _gain_from_reordering(spectra + loud[:, None], usual_spectra + usual_loud[:, None] + level_db)
    return Drift(
        level_db=level_db,
        level_excess=max(level_db / _LOUDER_LIMIT_DB, min(-level_db / _FAINTER_LIMIT_DB, faintness)),
        channels_db=dict(zip(channels, (loud - usual_loud - level_db).tolist(), strict=True)),
        spectrum_db=spectrum_db if is_active else None,
        spectrum_excess=spectrum_excess,
        order_excess=order_db / _ORDER_LIMIT_DB,
    )


def in_decibels(levels: tuple[float, ...]) -> Float64:
    return 20 * np.log10(np.maximum(levels, 1e-30))


def middle(values: Float64) -> float:
    """The median, in a tenth of NumPy's time for a few values."""
    ordered = np.sort(values)
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def _gain_from_reordering(found_db: Float64, usual_db: Float64) -> float:
    """Both are (channels, bands). The median, so that one loose electrode does not count."""
    distances = np.sqrt(np.square(found_db[:, None] - usual_db).mean(axis=2))
    return middle(distances.diagonal() - distances.min(axis=1))
