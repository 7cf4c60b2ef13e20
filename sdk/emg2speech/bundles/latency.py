"""Whether a model can stream, and how late its speech then is."""

from collections.abc import Sequence

from emg2speech.bundles.stages import Stage
from emg2speech.preprocessing import InputSpec, Preprocessing


def stream_obstacle(preprocessing: Preprocessing, stages: Sequence[Stage]) -> str | None:
    """Why a model cannot stream exactly, if it cannot."""
    if not preprocessing.causal:
        return "it was trained with zero-phase filters or a normalisation that need the whole recording"
    if any(stage.live.delay is None for stage in stages):
        return "one of its stages needs the whole utterance"
    return None


def latency_seconds(spec: InputSpec, preprocessing: Preprocessing, stages: Sequence[Stage]) -> float | None:
    """The longest that a sample of speech waits for EMG recorded after it. A unit counts as one frame of EMG."""
    if stream_obstacle(preprocessing, stages):
        return None
    emg_frames_hz = preprocessing.frame_rate_hz(spec)
    waits = [(stage.live.delay or 0) / (stage.frame_rate_hz or emg_frames_hz) for stage in stages]
    return (preprocessing.framing.delay_seconds(spec.sample_rate_hz) or 0) + sum(waits)
