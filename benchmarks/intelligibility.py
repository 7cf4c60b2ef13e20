"""Speak a corpus's test rows with `emg2speech synth`, and score them against the recorded speech and the text."""

import subprocess
import sys
import tempfile
from pathlib import Path

import click
import jiwer
import numpy as np
import pystoi
import soundfile
import soxr
from transformers import pipeline

from emg2speech_training.corpus import Corpus

RATE_HZ = 16000
RECOGNISER = "openai/whisper-base"


def read(path):
    samples, rate_hz = soundfile.read(path, dtype="float32")
    return soxr.resample(samples, rate_hz, RATE_HZ)


def word_error_rate(texts, speech):
    recognise = pipeline("automatic-speech-recognition", RECOGNISER, device="cpu")
    settings = {"language": "en", "task": "transcribe", "num_beams": 1, "max_new_tokens": 60}
    heard = [result["text"] for result in recognise(speech, generate_kwargs=settings)]
    normalise = recognise.tokenizer.normalize
    return jiwer.wer([normalise(text) for text in texts], [normalise(text) for text in heard])


@click.command(help=__doc__)
@click.argument("bundle")
@click.argument("corpus", type=click.Path(path_type=Path))
@click.option("--words", is_flag=True, help=f"Also count word errors by {RECOGNISER}.")
def main(bundle, corpus, words):
    rows = [row for row in Corpus.read(corpus).utterances if row.split == "test" and row.audio]
    with tempfile.TemporaryDirectory() as out:
        command = [Path(sys.executable).with_name("emg2speech"), "synth", "--model", bundle, "-o", out]
        subprocess.run([*command, *(corpus / row.emg for row in rows)], check=True, capture_output=True)
        spoken = [read(Path(out, f"{Path(row.emg).stem}.wav")) for row in rows]
    # No alignment: both start together, and the longer is cut.
    pairs = [(read(corpus / row.audio)[: len(speech)], speech) for row, speech in zip(rows, spoken, strict=True)]
    stoi = [pystoi.stoi(recorded, speech[: len(recorded)], RATE_HZ) for recorded, speech in pairs]
    print(f"{len(rows)} test utterances: mean STOI {np.mean(stoi):.3f}")
    if words:
        print(f"Word errors by {RECOGNISER}: {word_error_rate([row.text for row in rows], spoken):.1%}")


if __name__ == "__main__":
    main()
