"""The `emg2speech-train` command. Each subcommand imports what it needs when it runs, so that `--help` is instant."""

import click

from emg2speech.command import SETTINGS
from emg2speech_training.cli import calibrate, decoder, evaluate, fit, probe, simulate, vocoder, voice

_COMMANDS = [
    calibrate.calibrate,
    decoder.decoder,
    evaluate.evaluate,
    fit.fit,
    probe.probe,
    simulate.simulate,
    vocoder.vocoder,
    voice.voice,
]


@click.group(commands=_COMMANDS, context_settings=SETTINGS)
@click.version_option(package_name="emg2speech")
def main() -> None:
    """Train and evaluate EMG-to-speech models, and simulate data to train them on."""
