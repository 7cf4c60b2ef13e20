"""The `emg2speech-export` command."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from emg2speech.command import PATH, SETTINGS, log, reporting_errors
from emg2speech_engines.tensorrt.libraries import FULL, RTX, Precision

if TYPE_CHECKING:
    from emg2speech_export.checkpoints.own import Checkpoint


@click.command(context_settings=SETTINGS)
@click.version_option(package_name="emg2speech")
@click.argument("source", metavar="CHECKPOINT|BUNDLE", type=PATH)
@click.option("-o", "--output", type=PATH, metavar="BUNDLE", help="The folder to write.")
@click.option("--vocoder", type=PATH, help="A HiFi-GAN generator or a light vocoder.  [default: Griffin-Lim]")
@click.option("--normalizers", type=PATH, help="Gaddy's normalizers.pkl.  [default: beside the checkpoint]")
@click.option("--config", type=PATH, metavar="TOML", help="Changes to the input and its preprocessing.")
@click.option("--calibrate", type=PATH, metavar="RECORDING", help="Measure the usual amplitude on this recording.")
@click.option("--target", metavar="GPU", help="Also build TensorRT engines: rtx4090, local, sm86 and so on.")
@click.option("--builder", type=click.Choice([FULL, RTX]), help="[default: tensorrt if it and that GPU are here]")
@click.option("--precision", type=click.Choice(["fp16", "fp32"]), help="Of the engines.  [default: fp16]")
@click.option("--no-plugins", is_flag=True, help="Build from standard operators only.")
@reporting_errors(extra="export")
def main(
    source: Path,
    output: Path | None,
    vocoder: Path | None,
    normalizers: Path | None,
    config: Path | None,
    calibrate: Path | None,
    target: str | None,
    builder: str | None,
    precision: Precision | None,
    no_plugins: bool,
) -> None:
    """Turn a checkpoint into a validated bundle, or add engines to a bundle.

    \b
    Examples:
      emg2speech-export my-run/best.pt -o my-voice --vocoder hifigan/generator_v1
      emg2speech-export my-voice --target rtx4090
    """
    if source.is_dir() and (not target or vocoder or normalizers or config or calibrate):
        raise click.ClickException(f"{source} is a folder. Give a checkpoint file, or a bundle with only --target.")
    if not source.is_dir() and not output:
        raise click.ClickException(f"Name the bundle to write: emg2speech-export {shlex.quote(str(source))} -o BUNDLE")
    if not target and (builder or precision or no_plugins):
        raise click.ClickException("--builder, --precision and --no-plugins are about engines. Give --target too.")

    from emg2speech.bundle import Bundle
    from emg2speech.report import describe
    from emg2speech_export import bundling, targets
    from emg2speech_export.checkpoints.recognize import load_vocoder

    output, build = output or source, None
    if target:
        build = targets.build_for(target, builder=builder, precision=precision or "fp16", plugins=not no_plugins)
    if build and source.is_dir():
        manifest = bundling.add_engines(Bundle.open(source), output, build, log=log)
    else:
        generator = load_vocoder(vocoder) if vocoder else None
        checkpoint = _checkpoint(source, normalizers, config, calibrate)
        manifest = bundling.write_bundle(checkpoint, generator, output, build=build, log=log)
    log("\n".join([f"Wrote {output}", *describe(manifest)]))


def _checkpoint(path: Path, normalizers: Path | None, config: Path | None, calibrate: Path | None) -> "Checkpoint":
    from emg2speech.recording import Recording
    from emg2speech.report import describe_input
    from emg2speech_export import settings
    from emg2speech_export.checkpoints.recognize import load_checkpoint

    checkpoint, assumed = load_checkpoint(path, normalizers)
    if config:
        checkpoint = settings.configured(checkpoint, config)
    if calibrate:
        checkpoint = settings.calibrated(checkpoint, Recording.load(calibrate))
    if assumed:
        log("A state dict says nothing of its input, so these settings are assumed. --config changes them.")
        log("\n".join(f"  {line}" for line in describe_input(checkpoint.input, checkpoint.preprocessing)))
    return checkpoint
