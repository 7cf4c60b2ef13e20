"""`emg2speech-train calibrate`"""

from pathlib import Path
from typing import Any

import click

from emg2speech.command import PATH, log, reporting_errors, show
from emg2speech_export.language.options import language_options


@click.command()
@click.argument("source", metavar="BUNDLE_OR_RUN", type=PATH)
@click.argument("corpus", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="BUNDLE", help="The folder to write.")
@click.option("--recipe", default="words-calibrate", show_default=True, help="Or a TOML file that changes it.")
@language_options
@reporting_errors(extra="train")
def calibrate(source: Path, corpus: Path, output: Path, recipe: str, **options: Any) -> None:
    """Fit a word model to today's electrodes, from about 20 sentences in CORPUS, voiced or silent.

    A bundle keeps its words and its voice, unless any of the options below chooses them anew.

    \b
    Example:
      emg2speech-train calibrate my-words this-morning -o today
    """
    from emg2speech_training.calibration import calibrate
    from emg2speech_training.corpora.detect import open_corpus
    from emg2speech_training.recipes import WordRecipe, load_recipe

    settings = load_recipe(recipe, "words-calibrate")
    if not isinstance(settings, WordRecipe):
        raise click.ClickException(f"The recipe {recipe} is not for a word model. Give it to fit.")
    show(str(calibrate(source, open_corpus(corpus), output, settings, options, log)))
    log(f"Wrote {output}")
