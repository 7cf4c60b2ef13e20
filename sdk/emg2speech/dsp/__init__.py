"""Filters, resampling and sonar, on NumPy alone."""

from emg2speech.dsp.causal import CausalFilter, Interpolator, interpolate
from emg2speech.dsp.designs import Design, band_pass, butterworth, notch
from emg2speech.dsp.iir import filter_zero_phase
from emg2speech.dsp.sonar import chirp, echo_profiles

__all__ = [
    "CausalFilter",
    "Design",
    "Interpolator",
    "band_pass",
    "butterworth",
    "chirp",
    "echo_profiles",
    "filter_zero_phase",
    "interpolate",
    "notch",
]
