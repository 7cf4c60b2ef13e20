"""`emg2speech-train fit`"""

import shlex
from pathlib import Path

import click

from emg2speech.command import PATH, log, reporting_errors
from emg2speech_training.cli.options import split_file_option


@click.command()
@click.argument("corpora", metavar="CORPUS...", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="Folder for best.pt, last.pt, curves and features.")
@click.option("--recipe", default="small", show_default=True, help="A name, as in docs/training.md, or a TOML file.")
@click.option("--epochs", type=click.IntRange(1, 1_000_000), help="In place of the recipe's.")
@click.option("--init", "initial", type=PATH, metavar="CHECKPOINT", help="Fine-tune this model.")
@split_file_option
@reporting_errors(extra="train")
def fit(
    corpora: tuple[Path, ...],
    output: Path,
    recipe: str,
    epochs: int | None,
    initial: Path | None,
    split_file: Path | None,
) -> None:
    """Train an encoder on each CORPUS together. Run it again to resume.

    \b
    Examples:
      emg2speech-train fit my-corpus -o my-run
      emg2speech-train fit monday tuesday -o my-run --recipe words
      emg2speech-train fit day2 -o day2-run --recipe fine-tune --init my-run/best.pt
      torchrun --nproc-per-node 2 --no-python emg2speech-train fit gaddy -o run --recipe cgs-ets
    """
    import msgspec

    from emg2speech_training import trainer
    from emg2speech_training.corpora.pool import open_corpora
    from emg2speech_training.recipes import load_recipe

    settings = load_recipe(recipe)
    settings = msgspec.structs.replace(settings, epochs=epochs or settings.epochs)
    path = trainer.fit(open_corpora(corpora, split_file), settings, output, initial=initial, log=log)
    log(f"Done. Next: emg2speech-export {shlex.quote(str(path))} -o BUNDLE")
