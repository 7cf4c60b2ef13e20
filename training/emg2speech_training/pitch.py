"""The pitch of recorded speech, by Praat's autocorrelation method."""

import numpy as np
import parselmouth

from emg2speech import mel
from emg2speech.arrays import Float32

_FLOOR_HZ = 70
_CEILING_HZ = 500


def track_pitch(samples: Float32) -> Float32:
    """Hertz at the end of each mel frame, or 0 where there is no voice. It needs 50 ms of audio."""
    sound = parselmouth.Sound(samples.astype(np.float64), mel.SAMPLE_RATE_HZ)
    track = sound.to_pitch_ac(1 / mel.FRAME_RATE_HZ, _FLOOR_HZ, pitch_ceiling=_CEILING_HZ, silence_threshold=0.02)
    ends = np.arange(1, len(samples) // mel.HOP + 1) / mel.FRAME_RATE_HZ
    return np.nan_to_num([track.get_value_at_time(time) for time in ends]).astype(np.float32)
