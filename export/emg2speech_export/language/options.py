"""The options that choose a bundle's language. Importing this is quick, so that --help is."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from emg2speech.command import PATH

if TYPE_CHECKING:
    from emg2speech_export.language.language import Language

_Command = TypeVar("_Command", bound=Callable[..., Any])
_OPTIONS = (
    click.option("--vocabulary", type=PATH, help="The only words that may be said.  [default: 72,000 English ones]"),
    click.option("--phrases", type=PATH, help="The only sentences that may be said, one a line."),
    click.option("--text", type=PATH, help="The speaker's own writing, to make its words and phrases likelier."),
    click.option("--lexicon", type=PATH, help="A pronouncing dictionary, which comes before CMU's."),
    click.option("--language-model", type=PATH, metavar="ARPA", help="An n-gram model in place of general English."),
    click.option("--rescorer", metavar="MODEL", help="Reorder the best sentences by this: HuggingFaceTB/SmolLM2-135M."),
    click.option(
        "--voice",
        help="A Piper voice's name or .onnx file, a .pt from emg2speech-train voice, or none.  "
        "[default: en_US-ljspeech-medium]",
    ),
    click.option("--voice-vocoder", type=PATH, help="For such a .pt: as for --vocoder.  [default: Griffin-Lim]"),
    click.option("--min-confidence", type=click.FloatRange(0, 1), help="Stay silent below this."),
)
NAMES = (
    "vocabulary",
    "phrases",
    "text",
    "lexicon",
    "language_model",
    "rescorer",
    "voice",
    "voice_vocoder",
    "min_confidence",
)


def language_options(command: _Command) -> _Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def is_chosen(options: dict[str, Any]) -> bool:
    return any(options[name] is not None for name in NAMES)


def language_from(options: dict[str, Any], *, is_word_model: bool) -> "Language | None":
    """A word model always has one, and a voice unless it is refused. Any other has only what is asked for."""
    from emg2speech_export.language.language import Language
    from emg2speech_export.language.voices import DEFAULT_VOICE

    if not is_word_model and not is_chosen(options):
        return None
    voice = options["voice"] or (DEFAULT_VOICE if is_word_model else "none")
    return Language(voice=None if voice == "none" else voice, **{key: options[key] for key in NAMES if key != "voice"})
