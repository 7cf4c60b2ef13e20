"""Which model speaks a recording when the command line names none.

A model belongs to one speaker and one electrode placement, so nothing is ever guessed.
"""

import os
from pathlib import Path

from platformdirs import user_config_path

from emg2speech.bundles import DEMO, HUB_PREFIX, Bundle
from emg2speech.errors import BundleError, RecordingError
from emg2speech.recordings import read_sidecar
from emg2speech.storage import write_whole

ENVIRONMENT_VARIABLE = "EMG2SPEECH_MODEL"


def _setting() -> Path:
    return user_config_path("emg2speech", appauthor=False) / "model"


def remembered() -> str | None:
    return os.fsdecode(_setting().read_bytes()) if _setting().exists() else None


def remember(model: str) -> str:
    Bundle.open(model)
    name = model if model == DEMO or model.startswith(HUB_PREFIX) else str(Path(model).resolve())
    write_whole(_setting(), os.fsencode(name))
    return name


def forget() -> None:
    _setting().unlink(missing_ok=True)


def usual_model(recording: Path | None) -> str | None:
    model = os.environ.get(ENVIRONMENT_VARIABLE)
    if model:
        return model
    return DEMO if recording and read_sidecar(recording).simulated else remembered()


def model_for(recording: Path | None, *, for_text: bool = False) -> str:
    if recording and not recording.exists():
        raise RecordingError(f"Cannot read {recording}: No such file or directory.")
    model = usual_model(recording)
    if model:
        return model
    demo = "To try the built-in model, which understands only simulated EMG, give --model demo."
    if for_text:
        demo = "The built-in demo gives no text, so train a word model: see docs/words.md."
    raise BundleError(
        f"No model is chosen for {recording or 'this source'}, and a model fits only one speaker and electrode "
        f"placement. Give --model BUNDLE, set {ENVIRONMENT_VARIABLE}, or run: emg2speech use BUNDLE. {demo}"
    )
