"""`emg2speech inspect`: a recording in numbers, or a bundle in words."""

import json
import textwrap
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from tabulate import tabulate

from emg2speech.arrays import Float64
from emg2speech.bundles import DEMO, HUB_PREFIX, Bundle, describe
from emg2speech.cli.default_model import usual_model
from emg2speech.cli.pipes import read_path
from emg2speech.command import one_line
from emg2speech.errors import RecordingError
from emg2speech.preprocessing import Feed
from emg2speech.recordings import InputOptions, Recording, channel_label, clipped_shares, findings, time_first
from emg2speech.runtime import load_pipeline

_MAINS_WIDTH_HZ = 1.5
_LOWEST_HZ = 5  # Below this is offset and drift.


@dataclass(frozen=True)
class ChannelReport:
    name: str
    level: float  # Root mean square, above _LOWEST_HZ if the rate is known.
    mains_share: float | None
    clipped_share: float

    @property
    def cells(self) -> list[str]:
        mains = "" if self.mains_share is None else f"{self.mains_share:.0%}"
        return [self.name, f"{self.level:.3g}", mains, f"{self.clipped_share:.1%}"]


@dataclass(frozen=True, kw_only=True)
class RecordingReport:
    file: str
    samples: int
    sample_rate_hz: float | None
    units: str | None
    mains_hz: float | None
    channels: list[ChannelReport]
    warnings: list[str]
    model: str | None
    misfit: str | None

    def __str__(self) -> str:
        rate = "no stated rate"
        if self.sample_rate_hz:
            rate = f"{self.sample_rate_hz:g} Hz ({self.samples / self.sample_rate_hz:.2f} s)"
        table = tabulate(
            [channel.cells for channel in self.channels],
            ["channel", "level", f"{self.mains_hz:g} Hz" if self.mains_hz else "mains", "clipped"],
            "plain",
            colalign=("left", "right", "right", "right"),
            disable_numparse=True,
        )
        lines = [
            f"{self.file}: {self.samples:,} samples x {len(self.channels)}, {rate}, {self.units or 'no stated unit'}",
            textwrap.indent(table, "  "),
        ]
        lines += [f"Warning: {warning}" for warning in self.warnings]
        if self.model:
            lines.append(f"It does not fit: {self.misfit}" if self.misfit else f"It fits {self.model}.")
        return "\n".join(lines)


def is_bundle(subject: str) -> bool:
    return subject == DEMO or subject.startswith(HUB_PREFIX) or Path(subject).is_dir()


def bundle_text(model: str, *, as_json: bool) -> str:
    manifest = Bundle.open(model).manifest
    if as_json:
        return json.dumps(msgspec.to_builtins(manifest))
    heading = f"{model}: bundle format {manifest.format_version}, {len(manifest.sha256)} files verified"
    return "\n".join([heading, *describe(manifest)])


def inspect_file(path: Path, model: str | None, options: InputOptions, plot: Path | None) -> RecordingReport:
    recording = read_path(path, options)
    model = model or usual_model(path)
    bundle = Bundle.open(model) if model else None
    report = _report(recording, bundle)
    if plot:
        from emg2speech.cli.plot import plot_recording, speak_and_plot

        if bundle and not report.misfit and bundle.manifest.stages[-1].output == "audio":
            with closing(load_pipeline(bundle.name, brief=True)) as pipeline:
                speak_and_plot(plot, recording, pipeline)
        else:
            plot_recording(plot, recording)
    return report


def _report(recording: Recording, bundle: Bundle | None) -> RecordingReport:
    raw = time_first(recording.samples)
    signal = np.nan_to_num(raw.astype(np.float64), posinf=0, neginf=0)
    rate_hz = recording.sample_rate
    misfit = None
    if bundle:
        feed = Feed(recording, bundle.manifest.input, bundle.manifest.preprocessing, bundle.name)
        try:
            warnings = list(feed.preprocessed().warnings)
        except RecordingError as error:
            misfit = one_line(error)
    if misfit or not bundle:
        warnings = findings(recording, signal, rate_hz, ignored=set())
    bad = np.count_nonzero(~np.isfinite(raw))
    if bad:
        warnings.append(f"{recording.name}: {bad:,} values are NaN or infinite.")
    taken_hz = rate_hz or (bundle.manifest.input.sample_rate_hz if bundle else None)
    levels, mains_hz, shares = _levels(signal, taken_hz, recording.mains_hz)
    names = [channel_label(recording, index) for index in range(signal.shape[1])]
    return RecordingReport(
        file=recording.name,
        samples=len(signal),
        sample_rate_hz=rate_hz,
        units=recording.units,
        mains_hz=mains_hz,
        channels=list(map(ChannelReport, names, levels, shares, clipped_shares(signal).tolist())),
        warnings=warnings,
        model=bundle.name if bundle else None,
        misfit=misfit,
    )


def _levels(
    signal: Float64, rate_hz: float | None, mains_hz: float | None
) -> tuple[list[float], float | None, list[float | None]]:
    """Each channel's level; the mains frequency, as stated or else the louder of the two; and its share of each."""
    if not rate_hz or not 4 * _LOWEST_HZ < rate_hz < np.inf or len(signal) < 8:
        return (signal - signal[0]).std(axis=0).tolist(), None, [None] * signal.shape[1]
    size = min(len(signal), round(2 * rate_hz))
    window = np.hanning(size)
    hz = np.fft.rfftfreq(size, 1 / rate_hz)
    power = np.zeros((signal.shape[1], len(hz)))
    for spectrum, channel in zip(power, signal.T, strict=True):
        segments = channel[: len(channel) // size * size].reshape(-1, size)
        centred = segments - segments.mean(axis=1, keepdims=True)
        spectrum += np.square(np.abs(np.fft.rfft(centred * window))).mean(axis=0)
    power *= (hz >= _LOWEST_HZ) * 2 / (size * np.square(window).sum())

    def hum(fundamental: float) -> Float64:
        distance_hz = np.abs((hz + fundamental / 2) % fundamental - fundamental / 2)
        near = distance_hz <= max(_MAINS_WIDTH_HZ, 2 * rate_hz / size)
        result: Float64 = power[:, near].sum(axis=1)
        return result

    mains_hz = mains_hz or max((50.0, 60.0), key=lambda candidate: hum(candidate).sum())
    total = power.sum(axis=1)
    return np.sqrt(total).tolist(), mains_hz, (hum(mains_hz) / np.maximum(total, 1e-300)).tolist()
