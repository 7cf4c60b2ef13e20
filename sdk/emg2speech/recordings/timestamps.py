"""What a recording's timestamps say: its rate, and where samples are missing."""

import numpy as np

from emg2speech.arrays import Float64


def implied_rate_hz(seconds: Float64) -> float | None:
    """The mean rate between the gaps. A median would be wrong for rounded or bunched timestamps."""
    steps = np.diff(seconds)
    steps = steps[np.isfinite(steps) & (steps >= 0)]
    if not steps.any():
        return None
    usual = steps[steps <= 2.5 * np.percentile(steps[steps > 0], 98, method="lower")]
    rate_hz = float(len(usual) / usual.sum())
    # Rounding in the file must not turn 1000 Hz into a rate that needs resampling.
    whole = np.round(rate_hz)
    return float(whole) if abs(rate_hz - whole) <= rate_hz * min(2e-3, 1e-6 + 2 / len(usual)) else rate_hz


def find_gaps(seconds: Float64, rate_hz: float) -> list[tuple[int, float]]:
    """(The sample after it, the seconds lost) for each gap.

    Samples that arrive late in a bunch catch up again. After a real gap they never do.
    """
    lateness = np.nan_to_num(seconds - np.arange(len(seconds)) / rate_hz, nan=np.inf)
    lasting = np.minimum.accumulate(lateness[::-1])[::-1]
    with np.errstate(invalid="ignore"):
        steps = np.nan_to_num(np.diff(lasting), posinf=0)
        jitter = np.nanpercentile(np.abs(np.diff(lateness)), 99) if len(seconds) > 1 else 0
    found = np.flatnonzero(steps > max(0.75 / rate_hz, 3 * jitter))
    return [(int(index) + 1, float(steps[index])) for index in found]
