"""Wide-band PESQ of a bundle's vocoder, Griffin-Lim and HiFi-GAN V1, from the true mels of a corpus's test rows."""

from pathlib import Path

import click
import numpy as np
import soxr
from pesq import pesq

from benchmarks import subjects
from emg2speech import mel
from emg2speech.bundles import Bundle
from emg2speech.runners import run_all
from emg2speech.runtime import cpu_runner
from emg2speech_export.bundling.parts import vocoder_part
from emg2speech_export.checkpoints.recognize import load_vocoder
from emg2speech_export.torch_graph import reference
from emg2speech_training.corpora.corpus import Corpus


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(path_type=Path))
@click.option("--model", default="demo", help="The bundle whose vocoder to measure.")
@click.option("--rows", default=40)
def main(corpus, model, rows):
    corpus = Corpus.read(corpus)
    bundle = Bundle.open(model)
    v1 = load_vocoder(subjects.v1_checkpoint())
    speech = [
        corpus.speech(row) for row in [row for row in corpus.utterances if row.split == "test" and row.audio][:rows]
    ]
    stages = (bundle.manifest.stages[-1], vocoder_part(None, causal=False))
    runners = {stage.description: cpu_runner(stage, bundle.folder) for stage in stages}
    vocoders = {name: lambda x, runner=runner: run_all(runner, x[None]) for name, runner in runners.items()}
    for name, vocode in (vocoders | {"HiFi-GAN V1": lambda x: reference(v1, x)}).items():
        pairs = ((samples, vocode(mel.log_mel(samples)).ravel()) for samples in speech)
        scores = [pesq(16000, *(soxr.resample(x, mel.SAMPLE_RATE_HZ, 16000) for x in pair)) for pair in pairs]
        print(
            f"{name}: PESQ {np.mean(scores):.2f} (standard error {np.std(scores) / len(scores) ** 0.5:.2f})", flush=True
        )


if __name__ == "__main__":
    main()
