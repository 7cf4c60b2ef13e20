"""Filters, resampling and sonar, on NumPy alone."""

from emg2speech.dsp.causal import CausalFilter, Interpolator, interpolate
from emg2speech.dsp.designs import Design, band_pass, butterworth, notch
from emg2speech.dsp.iir import filter_zero_phase
from emg2speech.dsp.sonar import chirp, echo_profiles
from emg2speech.dsp.sonispeech import Sonar, magnitude_changes, without_edges

__all__ = [
    "CausalFilter",
    "Design",
    "Interpolator",
    "Sonar",
    "band_pass",
    "butterworth",
    "chirp",
    "echo_profiles",
    "filter_zero_phase",
    "interpolate",
    "magnitude_changes",
    "notch",
    "without_edges",
]
