"""`emg2speech-train vocoder`"""

import shlex
from pathlib import Path

import click

from emg2speech.command import PATH, log, reporting_errors
from emg2speech_training.cli.options import split_file_option


@click.command()
@click.argument("corpus", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="Folder for vocoder.pt.")
@click.option("--steps", type=click.IntRange(1), default=4000, show_default=True)
@click.option("--encoder", type=PATH, metavar="CHECKPOINT", help="Learn to sharpen this model's mels.")
@click.option("--hifigan", type=PATH, metavar="GENERATOR", help="Fine-tune this, in place of the light vocoder.")
@split_file_option
@reporting_errors(extra="train")
def vocoder(
    corpus: Path, output: Path, steps: int, encoder: Path | None, hifigan: Path | None, split_file: Path | None
) -> None:
    """Train the light causal vocoder on the speech of CORPUS, or fine-tune HiFi-GAN. Run it again to resume.

    \b
    Example:
      emg2speech-train vocoder my-corpus -o my-run --encoder my-run/best.pt
    """
    from emg2speech_training.corpora.detect import open_corpus
    from emg2speech_training.vocoders.trainer import fit_vocoder

    path = fit_vocoder(open_corpus(corpus, split_file), output, steps=steps, encoder=encoder, hifigan=hifigan, log=log)
    log(f"Done. Next: emg2speech-export CHECKPOINT -o BUNDLE --vocoder {shlex.quote(str(path))}")
