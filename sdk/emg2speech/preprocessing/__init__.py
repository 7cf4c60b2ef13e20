"""From a recording to the frames that an encoder reads. Training and inference both run this code."""

from emg2speech.preprocessing.conditioning import CausalStep, Feed, Preprocessed
from emg2speech.preprocessing.framing import BandSpectra, CausalFrame, Covariance, EchoProfiles, Frame
from emg2speech.preprocessing.scaling import Log, RunningNorm, SoftClip, UnitPower, ZeroChannels, ZScore
from emg2speech.preprocessing.steps import BandPass, HighPass, InputSpec, Notch, Preprocessing, Reference, amplitude

__all__ = [
    "BandPass",
    "BandSpectra",
    "CausalFrame",
    "CausalStep",
    "Covariance",
    "EchoProfiles",
    "Feed",
    "Frame",
    "HighPass",
    "InputSpec",
    "Log",
    "Notch",
    "Preprocessed",
    "Preprocessing",
    "Reference",
    "RunningNorm",
    "SoftClip",
    "UnitPower",
    "ZScore",
    "ZeroChannels",
    "amplitude",
]
