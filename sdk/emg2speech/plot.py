"""EMG, mel and waveform on one time axis."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from emg2speech import causal, iir, mel
from emg2speech.arrays import Float64
from emg2speech.atomic import replacing
from emg2speech.audio import Audio
from emg2speech.errors import OutputError
from emg2speech.options import time_first
from emg2speech.recording import Recording
from emg2speech.synthesizer import Synthesizer

_COLUMNS = 3000  # More points than the picture has pixels.
_MOST_LABELS = 32


def check_name(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise OutputError(f"Cannot write {path}: a plot's name must end in .png, .pdf or .svg.")


def save_plot(path: Path, recording: Recording, synth: Synthesizer | None) -> Audio | None:
    """Returns the speech. Without a model there is only the EMG."""
    check_name(path)
    rate_hz = recording.sample_rate or (synth.input.sample_rate_hz if synth else None)
    audio = synth.synthesize(recording) if synth else None
    # File and channel names are text, even with dollar signs in them.
    with rc_context({"text.parse_math": False}):
        figure = Figure((12, 8 if synth else 5), layout="constrained")
        axes = figure.subplots(
            3 if synth else 1, sharex=True, squeeze=False, height_ratios=[3, 2, 1] if synth else [1]
        )[:, 0]
        _draw_emg(axes[0], recording, rate_hz)
        if synth and audio and len(audio.samples):
            log_mel = synth.spectrogram(recording)
            extent = (0, audio.duration_seconds, 0, mel.BINS)
            axes[1].imshow(
                log_mel[:: -(-len(log_mel) // _COLUMNS)].T, "magma", origin="lower", aspect="auto", extent=extent
            )
            _draw_trace(axes[2], audio.samples.astype(np.float64), audio.sample_rate)
            axes[1].set_ylabel("mel bin")
            axes[2].set_ylabel("speech")
        axes[-1].set(
            xlabel="seconds" if rate_hz else "samples", xlim=(0, len(time_first(recording.samples)) / (rate_hz or 1))
        )
        with replacing(path) as draft:
            figure.savefig(draft, format=path.suffix[1:].lower())
    return audio


def _draw_emg(axes: Axes, recording: Recording, rate_hz: float | None) -> None:
    signal = np.nan_to_num(time_first(recording.samples).astype(np.float64), posinf=0, neginf=0)
    # An electrode's offset and drift would flatten everything else.
    signal = causal.Filter(iir.butterworth("high", 0.002, 2, 1)).push(signal)
    spacing = 2 * np.percentile(np.abs(signal[:: -(-len(signal) // 100_000)]), 99.8) or 1.0
    for index, channel in enumerate(signal.T):
        _draw_trace(axes, channel / spacing - index, rate_hz or 1)
    names = recording.channel_names or tuple(map(str, range(signal.shape[1])))
    step = -(-len(names) // _MOST_LABELS)
    axes.set_yticks(-np.arange(0, len(names), step), names[::step])
    axes.set_title(f"{Path(recording.name).name} (channels {spacing:.3g} {recording.units or 'units'} apart)")


def _draw_trace(axes: Axes, values: Float64, rate_hz: float) -> None:
    """Each column's lowest and highest value, so that a long recording keeps its peaks."""
    starts = np.arange(0, len(values), -(-len(values) // _COLUMNS))
    extremes = np.stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)], axis=1)
    axes.plot(np.repeat(starts / rate_hz, 2), extremes.ravel(), linewidth=0.5)
