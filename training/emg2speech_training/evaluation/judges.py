"""Judge a bundle's speech: against the recording, by a recogniser, and by its quality."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tqdm import tqdm

from emg2speech import Audio
from emg2speech_training.evaluation import metrics
from emg2speech_training.evaluation.measures import Row
from emg2speech_training.evaluation.recognition import Listener, capped, is_looping


@dataclass(frozen=True)
class Judges:
    listener: Listener | None = None
    nisqa: Callable[[Audio], float] | None = None

    def judge(self, rows: Sequence[Row], speech: Sequence[Audio], recorded: Sequence[Audio]) -> None:
        """Fill in the rows of one corpus. There may be no `recorded` speech."""
        for index, audio in enumerate(tqdm(speech, "Listening", leave=False, disable=None)):
            row = rows[index]
            if recorded:
                others = (*range(index, len(rows)), *range(index))
                unrelated = next((speech[other] for other in others if rows[other].sentence != row.sentence), None)
                row.scores |= _likeness(audio, recorded[index], unrelated)
            if self.nisqa and not row.is_withheld:
                row.scores["spoken"] = {"nisqa": self.nisqa(audio)}
            if self.nisqa and recorded:
                row.scores["recorded"] = {"nisqa": self.nisqa(recorded[index])}
            if self.listener and row.text:
                _listen(self.listener, row, audio)


def _listen(listener: Listener, row: Row, speech: Audio) -> None:
    row.heard = "" if row.is_withheld else listener.transcribe(speech.resampled(metrics.RATE_HZ).samples)
    counts = listener.errors(row.text, row.heard)
    row.looped = is_looping(row.text, row.heard)
    row.errors |= capped(counts) if row.looped else counts


def _likeness(speech: Audio, recorded: Audio, unrelated: Audio | None) -> dict[str, dict[str, float]]:
    own = speech.resampled(metrics.RATE_HZ).samples
    target = recorded.resampled(metrics.RATE_HZ).samples
    versions = {"unaligned": own, "aligned": metrics.post_vocoder_alignment(own, target)}
    if unrelated:
        versions["floor"] = metrics.post_vocoder_alignment(unrelated.resampled(metrics.RATE_HZ).samples, target)
    return {condition: metrics.scores(samples, target) for condition, samples in versions.items()}
