"""What the chaos losses and DTW add to a training step of full-size CGS-ETS."""

import click
import numpy as np
import torch

from benchmarks import subjects
from benchmarks.timing import median_seconds
from emg2speech_export.synthetic import synthetic_emg, synthetic_mel
from emg2speech_training.mel.batches import pack
from emg2speech_training.mel.features import Example
from emg2speech_training.mel.losses import Objective
from emg2speech_training.recipes import load_recipe


def step(lengths, *, extras):
    """A function that does one forward and backward pass. With extras, every utterance is silent: the worst case."""
    recipe = load_recipe("cgs-ets")
    objective = Objective(subjects.full_size("cgs-ets").encoder, recipe).train()
    examples = [Example(synthetic_emg(n, 8), synthetic_mel(n), np.zeros(n, int), extras) for n in lengths]
    batch = pack(examples, recipe.row_frames, torch.device("cpu"))
    return lambda: sum(objective(batch._replace(with_chaos=extras)).values()).backward()


@click.command(help=__doc__)
@click.option("--rounds", default=3)
def main(rounds):
    steps = {extras: step((250, 400, 550), extras=extras) for extras in (False, True)}
    median_seconds(steps, 1)
    plain, both = median_seconds(steps, rounds).values()
    print(subjects.machine())
    print(f"Forward and backward: {plain:.2f} s; with chaos losses and DTW {both:.2f} s ({both / plain - 1:+.0%})")


if __name__ == "__main__":
    main()
