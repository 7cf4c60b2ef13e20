"""A recording, and how one is read from a file. It knows nothing of any model."""

from emg2speech.recordings.electrodes import Electrode, Electrodes
from emg2speech.recordings.formats.reading import READERS
from emg2speech.recordings.formats.sidecars import Sidecar, read_sidecar
from emg2speech.recordings.health import (
    as_finite,
    channel_label,
    clipped_shares,
    faulty_channels,
    findings,
    levels_and_hum,
)
from emg2speech.recordings.limits import Ceiling, at_most, check_duration
from emg2speech.recordings.mending import LONG_GAP_SECONDS, MOST_LOST_SHARE, Mended, empty_rows, fill_in, mended
from emg2speech.recordings.recording import Emg, Recording, as_recording, files_behind, live_about, with_settings
from emg2speech.recordings.selection import (
    InputOptions,
    as_chunk,
    as_numbers,
    items_of,
    listing,
    pick,
    time_first,
)
from emg2speech.recordings.timestamps import implied_rate_hz, lost_before
from emg2speech.recordings.voltage import common_unit, is_raw_unit, lsl_unit, microvolts_in

__all__ = [
    "LONG_GAP_SECONDS",
    "MOST_LOST_SHARE",
    "READERS",
    "Ceiling",
    "Electrode",
    "Electrodes",
    "Emg",
    "InputOptions",
    "Mended",
    "Recording",
    "Sidecar",
    "as_chunk",
    "as_finite",
    "as_numbers",
    "as_recording",
    "at_most",
    "channel_label",
    "check_duration",
    "clipped_shares",
    "common_unit",
    "empty_rows",
    "faulty_channels",
    "files_behind",
    "fill_in",
    "findings",
    "implied_rate_hz",
    "is_raw_unit",
    "items_of",
    "levels_and_hum",
    "listing",
    "live_about",
    "lost_before",
    "lsl_unit",
    "mended",
    "microvolts_in",
    "pick",
    "read_sidecar",
    "time_first",
    "with_settings",
]
