"""`emg2speech inspect`: a recording in numbers, or a bundle in words."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from emg2speech import conditioning, health, hub, pipes
from emg2speech.arrays import Float64
from emg2speech.bundle import DEMO, Bundle
from emg2speech.command import one_line
from emg2speech.errors import RecordingError
from emg2speech.model_choice import usual_model
from emg2speech.options import time_first
from emg2speech.recording import InputOptions, Recording
from emg2speech.report import describe
from emg2speech.synthesizer import Synthesizer

_MAINS_WIDTH_HZ = 1.5
_LOWEST_HZ = 5  # Below this is offset and drift.


@dataclass(frozen=True)
class ChannelReport:
    name: str
    level: float  # Root mean square, above _LOWEST_HZ if the rate is known.
    mains_share: float | None
    clipped_share: float


@dataclass(frozen=True)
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
        rate = (
            f"{self.sample_rate_hz:g} Hz ({self.samples / self.sample_rate_hz:.2f} s)"
            if self.sample_rate_hz
            else "no stated rate"
        )
        width = max(7, *(len(channel.name) for channel in self.channels))
        lines = [
            f"{self.file}: {self.samples:,} samples x {len(self.channels)}, {rate}, {self.units or 'no stated unit'}",
            f"  {'channel':{width}}  {'level':>9}  {f'{self.mains_hz:g} Hz' if self.mains_hz else 'mains':>6}  clipped",
        ]
        for c in self.channels:
            mains = "" if c.mains_share is None else f"{c.mains_share:.0%}"
            lines.append(f"  {c.name:{width}}  {c.level:9.3g}  {mains:>6}  {c.clipped_share:7.1%}")
        lines += [f"Warning: {warning}" for warning in self.warnings]
        if self.model:
            lines.append(f"It does not fit: {self.misfit}" if self.misfit else f"It fits {self.model}.")
        return "\n".join(lines)


def is_bundle(subject: str) -> bool:
    return subject == DEMO or subject.startswith(hub.PREFIX) or Path(subject).is_dir()


def bundle_text(model: str, *, as_json: bool) -> str:
    manifest = Bundle.open(model).manifest
    if as_json:
        return msgspec.json.encode(manifest).decode()
    heading = f"{model}: bundle format {manifest.format_version}, {len(manifest.sha256)} files verified"
    return "\n".join([heading, *describe(manifest)])


def inspect_file(path: Path, model: str | None, options: InputOptions, plot: Path | None) -> RecordingReport:
    recording, model = pipes.load(path, options), model or usual_model(path)
    report = _report(recording, bundle := Bundle.open(model) if model else None)
    if plot:
        from emg2speech.plot import save_plot

        logging.getLogger("emg2speech.recordings").addHandler(logging.NullHandler())  # The report has them.
        speaks = bundle and not report.misfit and bundle.manifest.stages[-1].output == "audio"
        with Synthesizer(model) if model and speaks else nullcontext() as synth:
            save_plot(plot, recording, synth)
    return report


def _report(recording: Recording, bundle: Bundle | None) -> RecordingReport:
    raw = time_first(recording.samples)
    signal, rate_hz, misfit = np.nan_to_num(raw.astype(np.float64), posinf=0, neginf=0), recording.sample_rate, None
    warnings: list[str] = []
    if bundle:
        spec, steps = bundle.manifest.input, bundle.manifest.preprocessing
        try:
            conditioning.model_input(recording, spec, steps, model=bundle.name, warnings=warnings)
        except RecordingError as error:
            misfit = one_line(error)
    if misfit or not bundle:
        warnings = health.findings(recording, signal, rate_hz, ignored=set())
    if bad := np.count_nonzero(~np.isfinite(raw)):
        warnings.append(f"{recording.name}: {bad:,} values are NaN or infinite.")
    taken_hz = rate_hz or (bundle.manifest.input.sample_rate_hz if bundle else None)
    levels, mains_hz, shares = _levels(signal, taken_hz, recording.mains_hz)
    names = [health.channel_label(recording, index) for index in range(signal.shape[1])]
    channels = list(map(ChannelReport, names, levels, shares, health.clipped_shares(signal).tolist()))
    model = bundle.name if bundle else None
    return RecordingReport(
        recording.name, len(signal), rate_hz, recording.units, mains_hz, channels, warnings, model, misfit
    )


def _levels(
    signal: Float64, rate_hz: float | None, mains_hz: float | None
) -> tuple[list[float], float | None, list[float | None]]:
    """Each channel's level; the mains frequency, as stated or else the louder of the two; and its share of each."""
    if not rate_hz or not 4 * _LOWEST_HZ < rate_hz < np.inf or len(signal) < 8:
        return (signal - signal[0]).std(axis=0).tolist(), None, [None] * signal.shape[1]
    size = min(len(signal), round(2 * rate_hz))
    window, hz = np.hanning(size), np.fft.rfftfreq(size, 1 / rate_hz)
    power = np.zeros((signal.shape[1], len(hz)))
    for spectrum, channel in zip(power, signal.T, strict=True):
        segments = channel[: len(channel) // size * size].reshape(-1, size)
        spectrum += np.square(np.abs(np.fft.rfft((segments - segments.mean(axis=1, keepdims=True)) * window))).mean(
            axis=0
        )
    power *= (hz >= _LOWEST_HZ) * 2 / (size * np.square(window).sum())

    def hum(fundamental: float) -> Float64:
        near = np.abs((hz + fundamental / 2) % fundamental - fundamental / 2) <= max(
            _MAINS_WIDTH_HZ, 2 * rate_hz / size
        )
        result: Float64 = power[:, near].sum(axis=1)
        return result

    mains_hz, total = mains_hz or max((50.0, 60.0), key=lambda candidate: hum(candidate).sum()), power.sum(axis=1)
    return np.sqrt(total).tolist(), mains_hz, (hum(mains_hz) / np.maximum(total, 1e-300)).tolist()
