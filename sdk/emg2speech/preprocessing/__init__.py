"""From a recording to the frames that an encoder reads. Training and inference both run this code."""

from emg2speech.preprocessing.activity import Activity
from emg2speech.preprocessing.calibration import Reading, calibrated, with_readings, with_what_it_states
from emg2speech.preprocessing.channels import has_channels, live_order
from emg2speech.preprocessing.conditioning import Feed
from emg2speech.preprocessing.drift import Drift
from emg2speech.preprocessing.echoes import EchoDifferences, EchoProfiles
from emg2speech.preprocessing.envelopes import Columns, Envelopes
from emg2speech.preprocessing.fingerprint import Fingerprint
from emg2speech.preprocessing.framing import BandSpectra, CausalFrame, Covariance, Frame, Samples
from emg2speech.preprocessing.intake import Intake
from emg2speech.preprocessing.proof import Misfit
from emg2speech.preprocessing.results import Filtered, Preprocessed
from emg2speech.preprocessing.scaling import Log, RunningNorm, SoftClip, UnitPower, ZeroChannels, ZScore
from emg2speech.preprocessing.steps import BandPass, HighPass, InputSpec, Notch, Preprocessing, Reference, amplitude

__all__ = [
    "Activity",
    "BandPass",
    "BandSpectra",
    "CausalFrame",
    "Columns",
    "Covariance",
    "Drift",
    "EchoDifferences",
    "EchoProfiles",
    "Envelopes",
    "Feed",
    "Filtered",
    "Fingerprint",
    "Frame",
    "HighPass",
    "InputSpec",
    "Intake",
    "Log",
    "Misfit",
    "Notch",
    "Preprocessed",
    "Preprocessing",
    "Reading",
    "Reference",
    "RunningNorm",
    "Samples",
    "SoftClip",
    "UnitPower",
    "ZScore",
    "ZeroChannels",
    "amplitude",
    "calibrated",
    "has_channels",
    "live_order",
    "with_readings",
    "with_what_it_states",
]
