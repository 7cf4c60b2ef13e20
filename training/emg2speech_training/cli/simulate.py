"""`emg2speech-train simulate`"""

from pathlib import Path
from typing import Any

import click

from emg2speech.command import PATH, log, reporting_errors
from emg2speech_training.cli.options import SPLITS
from emg2speech_training.errors import CorpusError


@click.command()
@click.option("-o", "--output", type=PATH, required=True, help="A new folder for the corpus.")
@click.option("--text", type=PATH, help="English sentences in UTF-8, one a line.")
@click.option("--random-sentences", "count", type=click.IntRange(0), default=0, help="Add N nonsense sentences.")
@click.option("--common-words", is_flag=True, help="Make that nonsense from about 200 common words only.")
@click.option("--rig", type=click.Choice(["emg", "array", "glasses"]), default="emg", show_default=True)
@click.option("--voice", default="en_US-ljspeech-medium", show_default=True, help="Piper's, for speech and timings.")
@click.option("--split", type=SPLITS, default="train", show_default=True)
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, show_default=True)
@reporting_errors(extra="train")
def simulate(output: Path, text: Path | None, count: int, common_words: bool, seed: int, **settings: Any) -> None:
    """Write a simulated corpus. Downloads a Piper voice once.

    The rig is emg: 8 channels at 1000 Hz, with speech and phone timings; array: 31 channels at 5000 Hz, silent,
    with text only; or glasses: two microphones that hear ultrasonic echoes, voiced and silent, with text only.

    \b
    Example:
      emg2speech-train simulate --text sentences.txt -o my-corpus
    """
    from emg2speech.storage import read_lines
    from emg2speech_training.simulator.sentences import random_sentences
    from emg2speech_training.simulator.simulate import simulate

    sentences = read_lines(text, CorpusError) if text else []
    sentences += random_sentences(count, seed, only_common=common_words) if count else []
    if not sentences:
        raise CorpusError("There are no sentences to simulate. Give --text or --random-sentences.")
    simulate(sentences, output, seed=seed, **settings)
    log(f"Wrote {len(sentences)} simulated utterances to {output}")
