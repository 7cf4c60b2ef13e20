"""Filters, resampling and sonar, on NumPy alone."""

from emg2speech.dsp.causal import CausalFilter, Interpolator, interpolate
from emg2speech.dsp.designs import Design, band_pass, butterworth, notch
from emg2speech.dsp.sonar import chirp, echo_profiles
from emg2speech.dsp.sonispeech import Sonar, magnitude_changes, without_edges
from emg2speech.dsp.zero_phase import filter_zero_phase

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
