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
from emg2speech.bundles.archive import is_archive
from emg2speech.cli.default_model import usual_model
from emg2speech.cli.pipes import read_path
from emg2speech.command import one_line
from emg2speech.errors import RecordingError
from emg2speech.preprocessing import Drift, Feed, Misfit
from emg2speech.recordings import (
    InputOptions,
    Recording,
    as_finite,
    channel_label,
    clipped_shares,
    faulty_channels,
    findings,
    implied_rate_hz,
    levels_and_hum,
    mended,
)
from emg2speech.runtime import load_pipeline


@dataclass(frozen=True)
class ChannelReport:
    name: str
    level: float  # Root mean square, without offset and drift if the rate is known.
    mains_share: float | None
    clipped_share: float

    @property
    def cells(self) -> list[str]:
        mains = "" if self.mains_share is None else f"{self.mains_share:.0%}"
        return [self.name, f"{self.level:.3g}", mains, f"{self.clipped_share:.1%}"]


@dataclass(frozen=True, kw_only=True)
class DriftReport:
    """From the model's training."""

    level_db: float
    spectrum_db: float | None
    channels_db: dict[str, float]  # Each one's level, beside that of them all.
    share_of_limit: float

    def __str__(self) -> str:
        name = max(self.channels_db, key=lambda channel: abs(self.channels_db[channel]))
        spectrum = "not judged" if self.spectrum_db is None else f"{self.spectrum_db:.1f} dB"
        return (
            f"Drift from training: level {self.level_db:+.1f} dB, spectrum {spectrum}, and channel {name} a further "
            f"{self.channels_db[name]:+.1f} dB. That is {self.share_of_limit:.0%} of what is allowed."
        )


@dataclass(frozen=True, kw_only=True)
class Fit:
    warnings: list[str]
    removed_hum_hz: list[float]
    drift: DriftReport | None = None
    misfit: str | None = None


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
    removed_hum_hz: list[float]
    drift: DriftReport | None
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
        if self.removed_hum_hz:
            lines.append(f"Hum is removed at {', '.join(f'{hz:g}' for hz in self.removed_hum_hz)} Hz.")
        if self.drift:
            lines.append(str(self.drift))
        if self.model:
            lines.append(f"It does not fit: {self.misfit}" if self.misfit else f"It fits {self.model}.")
        return "\n".join(lines)


def is_bundle(subject: str) -> bool:
    return subject == DEMO or subject.startswith(HUB_PREFIX) or is_archive(subject) or Path(subject).is_dir()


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
    signal = as_finite(recording)
    rate_hz = recording.sample_rate
    fit = Fit(warnings=[], removed_hum_hz=[])
    if bundle:
        fit = _fit(Feed(recording, bundle.manifest.input, bundle.manifest.preprocessing, bundle.name))
    warnings = fit.warnings if bundle and not fit.misfit else _faults(recording, signal)
    bad = np.count_nonzero(~np.isfinite(recording.samples))
    if bad:
        warnings.append(f"{recording.name}: {bad:,} values are NaN or infinite.")
    taken_hz = rate_hz or (bundle.manifest.input.sample_rate_hz if bundle else None)
    levels, mains_hz, shares = levels_and_hum(signal, taken_hz, recording.mains_hz)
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
        removed_hum_hz=fit.removed_hum_hz,
        drift=fit.drift,
        misfit=fit.misfit,
    )


def _fit(feed: Feed) -> Fit:
    try:
        found = feed.preprocessed()
    except RecordingError as error:
        drift = error.drift if isinstance(error, Misfit) else None
        return Fit(warnings=[], removed_hum_hz=[], drift=_drift_report(drift, feed), misfit=one_line(error))
    return Fit(warnings=list(found.warnings), removed_hum_hz=list(found.hum_hz), drift=_drift_report(found.drift, feed))


def _drift_report(drift: Drift | None, feed: Feed) -> DriftReport | None:
    if not (drift and feed.spec.fingerprint):
        return None
    sources = feed.preprocessing.source_channels(feed.spec)
    excess = drift.excess(with_levels=feed.preprocessing.keeps_scale)
    return DriftReport(
        level_db=drift.level_db,
        spectrum_db=drift.spectrum_db,
        channels_db={channel_label(feed.named, sources[index]): db for index, db in drift.channels_db.items()},
        share_of_limit=excess / feed.spec.fingerprint.leeway,
    )


def _faults(recording: Recording, signal: Float64) -> list[str]:
    """Those that need no model to tell."""
    found = findings(recording, faulty_channels(signal))
    timed_hz = None if recording.timestamps is None else implied_rate_hz(recording.timestamps)
    rate_hz = recording.sample_rate or timed_hz
    try:
        return [*found, *mended(recording, signal, rate_hz).notes] if rate_hz and rate_hz > 0 else found
    except RecordingError as error:
        return [*found, one_line(error)]
