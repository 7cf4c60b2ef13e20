"""A recording, and how one is read from a file. It knows nothing of any model."""

from emg2speech.recordings.formats.reading import READERS
from emg2speech.recordings.formats.sidecars import Sidecar, read_sidecar
from emg2speech.recordings.health import channel_label, clipped_shares, faulty_channels, findings
from emg2speech.recordings.limits import check_bytes, check_duration
from emg2speech.recordings.recording import Emg, Recording, as_recording, files_behind, with_settings
from emg2speech.recordings.selection import Channels, InputOptions, as_numbers, pick, time_first
from emg2speech.recordings.timestamps import implied_rate_hz
from emg2speech.recordings.voltage import microvolts_in

__all__ = [
    "READERS",
    "Channels",
    "Emg",
    "InputOptions",
    "Recording",
    "Sidecar",
    "as_numbers",
    "as_recording",
    "channel_label",
    "check_bytes",
    "check_duration",
    "clipped_shares",
    "faulty_channels",
    "files_behind",
    "findings",
    "implied_rate_hz",
    "microvolts_in",
    "pick",
    "read_sidecar",
    "time_first",
    "with_settings",
]
