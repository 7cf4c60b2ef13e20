"""`emg2speech-train decoder`"""

import shlex
from pathlib import Path

import click

from emg2speech.command import PATH, log, reporting_errors
from emg2speech_training.cli.options import split_file_option


@click.command()
@click.argument("corpus", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="Folder for best.pt, last.pt and curves.")
@click.option("--encoder", type=PATH, required=True, metavar="CHECKPOINT", help="The unit model that it is for.")
@click.option("--recipe", default="unit-decoder", show_default=True, help="Or a TOML file that changes it.")
@split_file_option
@reporting_errors(extra="train")
def decoder(corpus: Path, output: Path, encoder: Path, recipe: str, split_file: Path | None) -> None:
    """Train the decoder from units to mel, on the text of CORPUS. Run it again to resume.

    \b
    Example:
      emg2speech-train decoder my-corpus -o my-decoder --encoder my-run/best.pt
    """
    from emg2speech_training import trainer
    from emg2speech_training.corpora.detect import open_corpus
    from emg2speech_training.recipes import DecoderRecipe, load_recipe

    settings = load_recipe(recipe, "unit-decoder")
    if not isinstance(settings, DecoderRecipe):
        raise click.ClickException(f"The recipe {recipe} is for an encoder. Give it to fit.")
    path = trainer.fit(open_corpus(corpus, split_file), settings, output, initial=encoder, log=log)
    log(f"Done. Next: emg2speech-export {shlex.quote(str(encoder))} -o BUNDLE --unit-decoder {shlex.quote(str(path))}")
