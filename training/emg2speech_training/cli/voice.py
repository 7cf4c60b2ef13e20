"""`emg2speech-train voice`"""

import shlex
from pathlib import Path

import click

from emg2speech.command import PATH, log, reporting_errors
from emg2speech_training.cli.options import split_file_option


@click.command()
@click.argument("corpus", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="Folder for best.pt, last.pt and curves.")
@click.option("--recipe", default="voice", show_default=True, help="Or a TOML file that changes it.")
@split_file_option
@reporting_errors(extra="train")
def voice(corpus: Path, output: Path, recipe: str, split_file: Path | None) -> None:
    """Train a person's own voice for a word model, on the audio and text of CORPUS. Run it again to resume.

    \b
    Example:
      emg2speech-train voice my-corpus -o my-voice-run
    """
    from emg2speech_training import trainer
    from emg2speech_training.corpora.detect import open_corpus
    from emg2speech_training.recipes import VoiceRecipe, load_recipe

    settings = load_recipe(recipe, "voice")
    if not isinstance(settings, VoiceRecipe):
        raise click.ClickException(f'The recipe {recipe} is not for a voice. Give it base = "voice".')
    path = trainer.fit(open_corpus(corpus, split_file), settings, output, log=log)
    log(f"Done. Next: emg2speech-export WORD_MODEL -o BUNDLE --voice {shlex.quote(str(path))} --voice-vocoder VOCODER")
