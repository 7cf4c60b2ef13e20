"""EMG in as it arrives, and speech and words out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, Unpack

import numpy as np
import soxr
from numpy.typing import ArrayLike

from emg2speech import mel
from emg2speech.arrays import Float32, Float64
from emg2speech.audio import Audio, check_output_rate
from emg2speech.conversation.losses import Losses
from emg2speech.conversation.rest import RestDetector
from emg2speech.conversation.voices import Heard, PhraseVoice, Said, StreamingVoice, speak_each
from emg2speech.errors import RecordingError
from emg2speech.loaded import Loaded
from emg2speech.preprocessing import live_order
from emg2speech.recordings import InputOptions, Recording, as_chunk, live_about
from emg2speech.runtime import Pipeline, Transcript

PIECE_SECONDS = 0.1  # A backlog is taken in pieces, so that rest and speech are still told apart.

State = Literal["at rest", "speaking", "dropouts"]


@dataclass(frozen=True)
class Reply:
    """What became ready. Any of it may be empty."""

    audio: Audio
    transcripts: tuple[Transcript, ...] = ()


class Conversation:
    """One speaker's live use of a `Synthesizer` or a `Recognizer`. Use it from one thread at a time.

    With `gate`, rest is silent. With `keep_time`, the sound lasts as long as the EMG, whatever the model.
    `channel_names` are those of a chunk's columns, and are matched with the model's.
    """

    def __init__(
        self,
        model: Loaded,
        *,
        gate: bool = True,
        keep_time: bool = False,
        output_rate: int = mel.SAMPLE_RATE_HZ,
        channel_names: Sequence[str] | None = None,
        **options: Unpack[InputOptions],
    ) -> None:
        about = replace(live_about(options), channel_names=tuple(channel_names) if channel_names else None)
        self._start(model._pipeline, about, gate=gate, keep_time=keep_time, output_rate=output_rate)

    @classmethod
    def from_pipeline(
        cls, pipeline: Pipeline, about: Recording, *, gate: bool, keep_time: bool, output_rate: int
    ) -> Self:
        """`about` describes the source, and has no samples."""
        conversation = cls.__new__(cls)
        conversation._start(pipeline, about, gate=gate, keep_time=keep_time, output_rate=output_rate)
        return conversation

    def push(self, chunk: ArrayLike) -> Reply:
        """Take (samples, channels), with NaN for what was lost."""
        (reply,) = push_each([self], [chunk])
        if isinstance(reply, RecordingError):
            raise reply
        return reply

    def flush(self) -> Reply:
        """End the phrase now, and return the rest. The conversation can go on."""
        return self._reply([self._voice.flush()], is_last=True)

    def say(self, text: str) -> Reply:
        """For a word model: speak this text, such as an alternative that the speaker chose."""
        return Reply(self._pipeline.say(text).resampled(self.output_rate))

    @property
    def state(self) -> State:
        if self._losses.too_many:
            return "dropouts"
        return "speaking" if self._is_speaking else "at rest"

    @property
    def is_by_phrase(self) -> bool:
        """Whether the model cannot stream, and so answers a phrase at a time."""
        return isinstance(self._voice, PhraseVoice)

    @property
    def efforts(self) -> Float64:
        """Each of the model's channels' level over its level at rest, or 0 while that is not known."""
        return self._rest.ratios

    @property
    def lost_samples(self) -> int:
        return self._losses.samples

    @property
    def refusal(self) -> RecordingError | None:
        """Why the last phrase was refused, as long as none has been accepted."""
        return self._voice.refusal

    def _start(self, pipeline: Pipeline, about: Recording, *, gate: bool, keep_time: bool, output_rate: int) -> None:
        check_output_rate(output_rate)
        self.channels = len(about.channel_names or ()) or pipeline.input.channels
        numbers = tuple(map(str, range(self.channels)))
        self.channel_names = about.channel_names or pipeline.input.channel_names or numbers
        self._order = live_order(about, self.channels, pipeline.input, pipeline.name)
        feed = pipeline.feed(about)
        feed.voltage_scale()  # An unknown unit is refused before anyone speaks.
        self.sample_rate = feed.rate_hz()
        self.output_rate = output_rate
        self._pipeline = pipeline
        self._voice: StreamingVoice | PhraseVoice
        if pipeline.gives("audio") and pipeline.latency_seconds is not None:
            self._voice = StreamingVoice(pipeline, feed.about(), gate=gate)
        else:
            self._voice = PhraseVoice(pipeline, feed.about(), gate=gate, keep_time=keep_time or not gate)
        self._rest = RestDetector(pipeline.input.channels, self.sample_rate)
        self._losses = Losses(pipeline.input.channels, self.sample_rate, about.name)
        # This quality adds a millisecond. The next adds up to forty.
        self._resampler = soxr.ResampleStream(mel.SAMPLE_RATE_HZ, output_rate, 1, quality="LQ")

    @property
    def _is_speaking(self) -> bool:
        """Sonar's chirps never rest, so its phrases end only at `flush`."""
        return self._rest.speaking or not self._pipeline.preprocessing.framing.hears_muscles

    def _pieces(self, chunk: ArrayLike) -> list[Float64]:
        samples = as_chunk(chunk, self.channels, self._pipeline.name)[:, self._order]
        size = round(PIECE_SECONDS * self.sample_rate)
        return [samples[start : start + size] for start in range(0, len(samples), size)]

    def _hear(self, piece: Float64) -> Heard:
        samples = self._losses.mended(piece)
        if self._pipeline.preprocessing.framing.hears_muscles:
            self._rest.push(samples)
        return Heard(samples, is_speaking=self._is_speaking, is_sound=not self._losses.too_many)

    def _reply(self, said: Sequence[Said], *, is_last: bool = False) -> Reply:
        samples: Float32 = np.concatenate([np.empty(0, np.float32), *(each.samples for each in said)])
        if self.output_rate != mel.SAMPLE_RATE_HZ:
            samples = np.clip(self._resampler.resample_chunk(samples, last=is_last), -1, 1)
            if is_last:
                self._resampler.clear()
        warnings = tuple(warning for each in said for warning in each.warnings)
        transcripts = tuple(transcript for each in said for transcript in each.transcripts)
        return Reply(Audio(samples, self.output_rate, warnings), transcripts)


def push_each(conversations: Sequence[Conversation], chunks: Sequence[ArrayLike]) -> list[Reply | RecordingError]:
    """Those of one model, whose streams advance as one batch. One that is refused holds up no other."""
    errors: dict[Conversation, RecordingError] = {}
    waiting = {}
    for conversation, chunk in zip(conversations, chunks, strict=True):
        try:
            waiting[conversation] = conversation._pieces(chunk)[::-1]
        except RecordingError as error:
            errors[conversation] = error
    said: dict[Conversation, list[Said]] = {conversation: [] for conversation in conversations}
    while waiting := {each: pieces for each, pieces in waiting.items() if pieces and each not in errors}:
        heard = {}
        for conversation, pieces in waiting.items():
            try:
                heard[conversation] = conversation._hear(pieces.pop())
            except RecordingError as error:
                errors[conversation] = error
        results = speak_each([conversation._voice for conversation in heard], list(heard.values()))
        for conversation, result in zip(heard, results, strict=True):
            if isinstance(result, RecordingError):
                errors[conversation] = result
            else:
                said[conversation].append(result)
    return [errors.get(conversation) or conversation._reply(said[conversation]) for conversation in conversations]
