"""Which model speaks a recording when the command line names none.

A model belongs to one speaker and one electrode placement, so nothing is ever guessed.
"""

import os
from pathlib import Path

from platformdirs import user_config_path

from emg2speech.atomic import replacing
from emg2speech.bundle import DEMO, Bundle
from emg2speech.errors import BundleError
from emg2speech.recording import Recording, read_sidecar

ENVIRONMENT_VARIABLE = "EMG2SPEECH_MODEL"


def _setting() -> Path:
    return user_config_path("emg2speech", appauthor=False) / "model"


def remembered() -> str | None:
    return os.fsdecode(_setting().read_bytes()) if _setting().exists() else None


def remember(model: str) -> str:
    bundle = Bundle.open(model)
    name = DEMO if model == DEMO else str(bundle.folder)
    with replacing(_setting()) as draft:
        draft.write_bytes(os.fsencode(name))
    return name


def forget() -> None:
    _setting().unlink(missing_ok=True)


def model_for(recording: Path | None) -> str:
    if model := os.environ.get(ENVIRONMENT_VARIABLE):
        return model
    if recording and read_sidecar(recording).simulated:
        return DEMO
    if model := remembered():
        return model
    if recording:
        Recording.load(recording)  # A missing or broken file is the more useful thing to report.
    raise BundleError(
        f"No model is chosen for {recording or 'this source'}, and a model fits only one speaker and electrode placement. "
        f"Give --model BUNDLE, set {ENVIRONMENT_VARIABLE}, or run: emg2speech use BUNDLE. "
        "To try the built-in model, which understands only simulated EMG, give --model demo."
    )
