"""Hold a filtered signal, from a file or a stream, to what a model knows of its training."""

from collections.abc import Iterable
from dataclasses import dataclass

from emg2speech.arrays import Float64
from emg2speech.errors import RecordingError
from emg2speech.preprocessing.drift import Drift, channel_excess, drift_of, in_decibels, middle
from emg2speech.preprocessing.fingerprint import Fingerprint, measure
from emg2speech.preprocessing.steps import InputSpec, Preprocessing, amplitude
from emg2speech.recordings import Recording, channel_label

# For a model that knows only its usual amplitude. Rest is about a tenth of that.
_AMPLITUDE_RANGE = (1 / 20, 6)
# For one that knows only its unit. No amplifier is quieter, and no face louder.
_FAINTEST_QUIET_MICROVOLTS = 0.4
_FAINTEST_LOUD_MICROVOLTS = 5
_LOUDEST_MICROVOLTS = 1000
_UNIT_REMEDY = "It is probably in another unit: name it with --units (units= in Python)."
_NEW_RIG_REMEDY = "train or fine-tune a model on this speaker and rig."


@dataclass(frozen=True)
class Proof:
    recording: Recording  # For its names, and for what it states.
    spec: InputSpec
    preprocessing: Preprocessing
    model: str
    is_live: bool = False

    def check(self, filtered: Float64, faulty: set[int]) -> Drift | None:
        """Raise if it does not fit. `faulty` are the recording's channels that are known to be flat or saturated."""
        if not self.preprocessing.framing.hears_muscles:
            return None
        usual = self.spec.fingerprint
        if not usual and not self.preprocessing.keeps_scale:
            return None
        found = measure(filtered, self.spec.sample_rate_hz, self.spec.mains_hz)
        channels = judged_channels(self.spec, self.preprocessing, faulty)
        if not (found and usual and channels):
            self._check_without_fingerprint(filtered, found, channels)
            return None
        seconds = len(filtered) / self.spec.sample_rate_hz
        drift = drift_of(found, usual, channels, seconds=seconds, is_live=self.is_live)
        if self.preprocessing.keeps_scale:
            self._check_level(drift, usual.leeway)
            self._check_channels(drift.channels_db, usual.leeway)
        self._check_spectrum(drift, usual.leeway)
        if self.preprocessing.keeps_scale:
            self._check_order(drift, usual.leeway)
        return drift

    def _check_level(self, drift: Drift, leeway: float) -> None:
        if drift.level_excess > leeway:
            message = f"{self.recording.name} is {_times(drift.level_db)} {self.model}'s training data. {_UNIT_REMEDY}"
            raise Misfit(f"{message} If not, check the amplifier's gain.", drift)

    def _check_channels(self, channels_db: dict[int, float], leeway: float) -> None:
        odd = {channel: decibels for channel, decibels in channels_db.items() if channel_excess(decibels) > leeway}
        if odd:
            sources = self.preprocessing.source_channels(self.spec)
            labels = ", ".join(channel_label(self.recording, sources[channel]) for channel in odd)
            subject = f"channel {labels} is" if len(odd) == 1 else f"channels {labels} are up to"
            raise Misfit(
                f"{self.recording.name}: {subject} {_times(max(odd.values(), key=abs))} the others suggest. "
                "Save every channel in one unit, and check the electrodes."
            )

    def _check_spectrum(self, drift: Drift, leeway: float) -> None:
        if drift.spectrum_excess <= leeway:
            return
        recording = self.recording
        cause = f"{recording.name}'s spectrum is {drift.spectrum_db:.1f} dB from that of {self.model}'s training data."
        taken_hz = recording.sample_rate or self.spec.sample_rate_hz
        other = "use it only on simulated EMG." if self.spec.simulated else _NEW_RIG_REMEDY
        raise Misfit(f"{cause} If its rate is not {taken_hz:g} Hz, state it with --rate. If it is, {other}", drift)

    def _check_order(self, drift: Drift, leeway: float) -> None:
        recording = self.recording
        names = self.spec.channel_names
        is_known = recording.picked is not None or (names and recording.channel_names == names)
        if drift.order_excess > leeway and not is_known:
            raise Misfit(
                f"{recording.name}'s channels seem to be in another order than {self.model}'s training data. "
                f"Give the order with --channels; if it is right as it is, --channels 0-{self.spec.channels - 1}.",
                drift,
            )

    def _check_without_fingerprint(self, filtered: Float64, found: Fingerprint | None, channels: list[int]) -> None:
        if not self.preprocessing.keeps_scale:
            return
        if self.spec.amplitude:
            self._check_amplitude(amplitude(filtered), self.spec.amplitude)
        if not (found and channels):
            return
        loud_db = in_decibels(found.loud)[channels]
        if self.spec.microvolts_per_unit and not self.spec.amplitude:
            quiet = 10 ** (middle(in_decibels(found.quiet)[channels]) / 20)
            loud = 10 ** (middle(loud_db) / 20)
            self._check_microvolts(self.spec.microvolts_per_unit * quiet, self.spec.microvolts_per_unit * loud)
        self._check_channels(dict(zip(channels, loud_db - middle(loud_db), strict=True)), 1)

    def _check_amplitude(self, found: float, usual: float) -> None:
        lowest, highest = _AMPLITUDE_RANGE
        if not lowest <= found / usual <= highest:
            raise Misfit(
                f"{self.recording.name} has an amplitude of {found:.3g}, but {self.model} was trained on about "
                f"{usual:.3g}. {_UNIT_REMEDY}"
            )

    def _check_microvolts(self, quiet: float, loud: float) -> None:
        is_faint = quiet < _FAINTEST_QUIET_MICROVOLTS and loud < _FAINTEST_LOUD_MICROVOLTS
        if is_faint or loud > _LOUDEST_MICROVOLTS:
            raise Misfit(
                f"{self.recording.name} would range from {quiet:.2g} to {loud:.2g} uV, which no face gives. "
                f"{_UNIT_REMEDY}"
            )


def judged_channels(spec: InputSpec, preprocessing: Preprocessing, faulty: Iterable[int]) -> list[int]:
    """As positions in the filtered signal: those that the model reads, and that live in training and now."""
    left_out = preprocessing.unused_channels(spec).union(faulty)
    sources = preprocessing.source_channels(spec)
    live = spec.fingerprint.live_channels if spec.fingerprint else range(len(sources))
    return [position for position in live if sources[position] not in left_out]


class Misfit(RecordingError):
    """The signal itself is unlike what the model was trained on."""

    def __init__(self, message: str, drift: Drift | None = None) -> None:
        super().__init__(message)
        self.drift = drift


def _times(decibels: float) -> str:
    factor = float(f"{10 ** (abs(decibels) / 20):.2g}")
    return f"{factor:,g} times {'louder' if decibels > 0 else 'fainter'} than"
