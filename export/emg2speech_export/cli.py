"""The `emg2speech-export` command."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from emg2speech.command import PATH, SETTINGS, log, reporting_errors
from emg2speech_engines.tensorrt.build import FULL, RTX, Precision, Request
from emg2speech_export.language.options import is_chosen, language_from, language_options

if TYPE_CHECKING:
    from emg2speech_engines.tensorrt.ladder import Ladder
    from emg2speech_export.checkpoints.own import Checkpoint, CtcCheckpoint


@click.command(context_settings=SETTINGS)
@click.version_option(package_name="emg2speech")
@click.argument("source", metavar="CHECKPOINT|BUNDLE", type=PATH)
@click.option("-o", "--output", type=PATH, metavar="BUNDLE", help="The folder to write.")
@click.option("--module", metavar="FILE:FACTORY", help="Your own model's class, as in model:Samba. This runs its code.")
@click.option(
    "--vocoder",
    type=PATH,
    help="HiFi-GAN, WaveGlow or a light vocoder: a file or hf://owner/name.  [default: Griffin-Lim]",
)
@click.option("--unit-decoder", type=PATH, help="For a unit model: Tacotron 2, or from emg2speech-train decoder.")
@language_options
@click.option("--phones", type=PATH, help="The names of the phone head's outputs, which a bare state dict lacks.")
@click.option("--framing", type=click.Choice(["general", "als"]), help="Which of Gowda's two models a state dict is.")
@click.option("--normalizers", type=PATH, help="Gaddy's normalizers.pkl.  [default: beside the checkpoint]")
@click.option("--config", type=PATH, metavar="TOML", help="The input and its preprocessing, and a module's settings.")
@click.option("--calibrate", type=PATH, metavar="RECORDING", help="Take this as typical of the training signals.")
@click.option("--label", help="Who and what the bundle is for.")
@click.option("--target", metavar="GPU", help="Also build TensorRT engines: rtx4090, local, sm86 and so on.")
@click.option("--builder", type=click.Choice([FULL, RTX]), help="Use only this.  [default: the first that works]")
@click.option("--precision", type=click.Choice(["fp16", "fp32"]), help="Of the engines.  [default: fp16 if it works]")
@click.option("--no-plugins", is_flag=True, help="Build from standard operators only.")
@reporting_errors(extra="export")
def main(
    source: Path,
    output: Path | None,
    module: str | None,
    label: str | None,
    target: str | None,
    builder: str | None,
    precision: Precision | None,
    no_plugins: bool,
    **files: Any,
) -> None:
    """Turn a checkpoint into a validated bundle, or add engines or a label to a bundle.

    \b
    Examples:
      emg2speech-export weights.pt --module model:Samba --config rig.toml -o my-voice
      emg2speech-export my-run/best.pt -o my-voice --vocoder hifigan/generator_v1
      emg2speech-export my-voice --target rtx4090
    """
    if source.is_dir() and (not (target or label) or module or any(files.values()) or is_chosen(files)):
        raise click.ClickException(
            f"{source} is a folder. Give a checkpoint file, or a bundle with only --target or --label."
        )
    if not source.is_dir() and not output:
        raise click.ClickException(f"Name the bundle to write: emg2speech-export {shlex.quote(str(source))} -o BUNDLE")
    if not target and (builder or precision or no_plugins):
        raise click.ClickException("--builder, --precision and --no-plugins are about engines. Give --target too.")
    if files["unit_decoder"] and files["voice"] not in (None, "none"):
        raise click.ClickException("--unit-decoder and --voice are two ways to speak. Drop one.")
    if module:
        _check_module_options(files)

    from emg2speech.bundles import LONGEST_LABEL, Bundle, describe
    from emg2speech_export.bundling import targets
    from emg2speech_export.bundling.assembly import add_engines, add_label, write_bundle
    from emg2speech_export.checkpoints.recognize import load_unit_decoder, load_vocoder

    if label and len(label) > LONGEST_LABEL:
        raise click.ClickException(f"The label has {len(label)} characters. Give at most {LONGEST_LABEL}.")
    output = output or source
    request = Request(builder=builder, precision=precision, plugins=not no_plugins)
    ladder = targets.ladder_to(target, request) if target else None
    if module:
        _export_module(source, module, output, files, ladder)
    elif not source.is_dir():
        vocoder = load_vocoder(files["vocoder"]) if files["vocoder"] else None
        decoder = load_unit_decoder(files["unit_decoder"]) if files["unit_decoder"] else None
        checkpoint = _checkpoint(source, files)
        vocabulary = language_from(files, is_word_model=checkpoint.encoder.config.family == "phone-net")
        write_bundle(checkpoint, vocoder, output, decoder=decoder, vocabulary=vocabulary, ladder=ladder, log=log)
    else:
        bundle = Bundle.open(source)
        if ladder or output != source:
            add_engines(bundle, output, ladder, log=log)
    if label:
        add_label(output, label)
    if not module:  # That has made its own report.
        log("\n".join([f"Wrote {output}", *describe(Bundle.open(output, verify=False).manifest)]))


def _check_module_options(files: dict[str, Path | None]) -> None:
    if not files["config"]:
        raise click.ClickException("--module needs --config, with the channels and sample_rate_hz under [input].")
    for name, path in files.items():
        if path and name not in ("config", "vocoder", "calibrate"):
            raise click.ClickException(f"--{name.replace('_', '-')} does not go with --module. Drop it.")


def _export_module(
    weights: Path, factory: str, out: Path, files: dict[str, Path | None], ladder: "Ladder | None"
) -> None:
    from emg2speech_export.own_module.export import export
    from emg2speech_export.own_module.from_files import load_module, read_rig

    assert files["config"]
    rig = read_rig(files["config"])
    export(
        load_module(factory, rig.module.settings, weights),
        out,
        input=rig.input,
        example=files["calibrate"],
        preprocessing=rig.preprocessing,
        arguments=rig.module.arguments,
        output=rig.module.output,
        mel_normalizer=rig.module.mel_normalizer,
        vocoder=files["vocoder"],
        target=ladder,
        max_seconds=rig.module.max_seconds,
    )


def _checkpoint(path: Path, files: dict[str, Any]) -> "Checkpoint | CtcCheckpoint":
    from emg2speech.bundles import describe_input
    from emg2speech.recordings import Recording
    from emg2speech_export.checkpoints import gowda, settings
    from emg2speech_export.checkpoints.recognize import load_encoder

    framing = files["framing"]
    if files["config"] and settings.sets_features(files["config"]):
        if framing:
            raise click.ClickException("--framing and the features in --config are two ways to cut frames. Drop one.")
        framing = gowda.ANY_FRAMING
    checkpoint, assumed = load_encoder(path, files["normalizers"], framing=framing)
    if files["framing"] and not (assumed and checkpoint.encoder.config.family == "tds"):
        raise click.ClickException(f"--framing is for Gowda's state dict, and {path} is not that. Drop it.")
    if files["config"]:
        checkpoint = settings.configured(checkpoint, files["config"])
    if files["calibrate"]:
        checkpoint = settings.calibrated(checkpoint, Recording.load(files["calibrate"]))
    if files["phones"]:
        checkpoint = settings.with_phones(checkpoint, files["phones"])
    if assumed:
        log("A state dict says nothing of its input, so these settings are assumed. --config changes them.")
        log("\n".join(f"  {line}" for line in describe_input(checkpoint.input, checkpoint.preprocessing)))
    return checkpoint
