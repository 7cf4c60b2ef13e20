"""EMG, mel and waveform on one time axis."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from emg2speech import mel
from emg2speech.arrays import Float64
from emg2speech.audio import Audio
from emg2speech.dsp import CausalFilter, butterworth
from emg2speech.errors import OutputError
from emg2speech.recordings import Recording, as_finite, time_first
from emg2speech.runtime import Outputs, Pipeline
from emg2speech.storage import MARK, replacing
from emg2speech_engines.arithmetic import ceil_div

_COLUMNS = 3000  # More points than the picture has pixels.
_MOST_LABELS = 32


def speak_and_plot(path: Path, recording: Recording, pipeline: Pipeline) -> Audio:
    _check_name(path)
    if pipeline.says_words:
        outputs = pipeline.run(pipeline.preprocess(recording), "audio")
        samples = outputs.audio.samples
        outputs = replace(outputs, arrays={"audio": samples, "mel": mel.log_mel(samples) if len(samples) else samples})
    else:
        outputs = pipeline.run(pipeline.preprocess(recording), "mel", "audio")
    _save(path, recording, recording.sample_rate or pipeline.input.sample_rate_hz, outputs)
    return outputs.audio


def plot_recording(path: Path, recording: Recording) -> None:
    """With no model there is only the EMG."""
    _check_name(path)
    _save(path, recording, recording.sample_rate, None)


def _check_name(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise OutputError(f"Cannot write {path}: a plot's name must end in .png, .pdf or .svg.")


def _save(path: Path, recording: Recording, rate_hz: float | None, outputs: Outputs | None) -> None:
    heights = [3, 2, 1] if outputs else [1]
    # File and channel names are text, even with dollar signs in them.
    with rc_context({"text.parse_math": False}):
        figure = Figure((12, 8 if outputs else 5), layout="constrained")
        axes = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
        _draw_emg(axes[0], recording, rate_hz)
        if outputs and len(outputs.log_mel):
            _draw_speech(axes[1], axes[2], outputs)
        length = len(time_first(recording.samples)) / (rate_hz or 1)
        axes[-1].set(xlabel="seconds" if rate_hz else "samples", xlim=(0, length))
        with replacing(path) as draft:
            figure.savefig(draft, format=path.suffix[1:].lower(), metadata={"Creator": MARK})


def _draw_speech(upper: Axes, lower: Axes, outputs: Outputs) -> None:
    audio = outputs.audio
    columns = outputs.log_mel[:: ceil_div(len(outputs.log_mel), _COLUMNS)]
    upper.imshow(columns.T, "magma", origin="lower", aspect="auto", extent=(0, audio.duration_seconds, 0, mel.BINS))
    upper.set_ylabel("mel bin")
    _draw_trace(lower, audio.samples.astype(np.float64), audio.sample_rate)
    lower.set_ylabel("speech")


def _draw_emg(axes: Axes, recording: Recording, rate_hz: float | None) -> None:
    # An electrode's offset and drift would flatten everything else.
    signal = CausalFilter(butterworth("high", 0.002, 2, 1)).push(as_finite(recording))
    spacing = 2 * np.percentile(np.abs(signal[:: ceil_div(len(signal), 100_000)]), 99.8) or 1.0
    for index, channel in enumerate(signal.T):
        _draw_trace(axes, channel / spacing - index, rate_hz or 1)
    names = recording.channel_names or tuple(map(str, range(signal.shape[1])))
    step = ceil_div(len(names), _MOST_LABELS)
    axes.set_yticks(-np.arange(0, len(names), step), names[::step])
    axes.set_ylabel("EMG")
    axes.set_title(f"{Path(recording.name).name} (channels {spacing:.3g} {recording.units or 'units'} apart)")


def _draw_trace(axes: Axes, values: Float64, rate_hz: float) -> None:
    """Each column's lowest and highest value, so that a long recording keeps its peaks."""
    starts = np.arange(0, len(values), ceil_div(len(values), _COLUMNS))
    extremes = np.stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)], axis=1)
    axes.plot(np.repeat(starts / rate_hz, 2), extremes.ravel(), linewidth=0.5)
