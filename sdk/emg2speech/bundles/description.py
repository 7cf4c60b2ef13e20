"""A bundle in words, for `emg2speech inspect` and for the end of an export."""

import textwrap
from collections import defaultdict

import msgspec

from emg2speech import mel
from emg2speech.bundles.latency import latency_seconds, stream_obstacle
from emg2speech.bundles.manifest import Manifest
from emg2speech.bundles.stages import Stage, Stateful, Windowed
from emg2speech.bundles.variants import Portable, TensorRt
from emg2speech.preprocessing import InputSpec, Preprocessing

_LONGEST_SETTING = 120


def describe_input(spec: InputSpec, preprocessing: Preprocessing) -> list[str]:
    unit = f"{spec.microvolts_per_unit:g} uV a unit" if spec.microvolts_per_unit else "unit not known"
    level = f"usual amplitude {spec.amplitude:.3g}" if spec.amplitude else "amplitude not measured"
    lines = [
        f"input: {spec.channels} channels at {spec.sample_rate_hz:g} Hz, {unit}, {level}, {spec.mains_hz:g} Hz mains"
    ]
    if spec.channel_names:
        lines.append(f"  channels: {', '.join(spec.channel_names)}")
    if not spec.fingerprint and preprocessing.framing.hears_muscles:
        lines.append("  no fingerprint, so a wrong rate or channel order may go unnoticed: export with --calibrate")
    if spec.simulated:
        lines.append("  trained on simulated data: it does not understand real recordings")
    lines.append(f"preprocessing, {'causal' if preprocessing.causal else 'zero-phase'}:")
    for step in msgspec.to_builtins([*preprocessing.filters, *preprocessing.features]):
        name = step.pop("step")
        values = (f"{key} {_briefly(value)}" for key, value in step.items())
        lines.append(f"  {name}: {', '.join(values)}".rstrip(": "))
    return lines


def describe(manifest: Manifest) -> list[str]:
    lines = [f"{key}: {value}" for key, value in (("label", manifest.label), ("exported", manifest.created)) if value]
    lines += describe_input(manifest.input, manifest.preprocessing)
    for stage in manifest.stages:
        size = f", {stage.parameters:,} parameters" if stage.parameters else ""
        lines += [f"{stage.name}: {stage.description}{size}", f"  {_contract(stage)}", *_variants(stage)]
        if stage.live is not stage:
            lines += [f"  live: {_contract(stage.live)}", *(f"  {line}" for line in _variants(stage.live))]
    lines += [f"head: {len(head.symbols)} {head.name.replace('text', 'pieces of text')}" for head in manifest.heads]
    if manifest.lexicon or any(head.name == "text" for head in manifest.heads):
        lines.append(f"text: by {'beam search with a lexicon' if manifest.lexicon else 'greedy decoding'}")
    if manifest.lexicon and manifest.voice:
        lines.append(f"voice: {manifest.voice.name}, from a confidence of {manifest.lexicon.min_confidence:g}")
    elif manifest.stages[-1].output == "units":
        lines.append("output: units. For speech, export with --unit-decoder.")
    if manifest.speaks:
        lines += [f"output: mono at {mel.SAMPLE_RATE_HZ} Hz", f"live: {_live(manifest)}"]
    return lines


def _briefly(setting: object) -> str:
    """A step may hold whole waveforms."""
    return f"{setting:g}" if isinstance(setting, float) else textwrap.shorten(str(setting), _LONGEST_SETTING)


def _live(manifest: Manifest) -> str:
    if manifest.voice:
        return "a phrase at a time, because it says whole sentences"
    latency = latency_seconds(manifest.input, manifest.preprocessing, manifest.stages)
    if latency:
        return f"streams with an algorithmic delay of {1000 * latency:.1f} ms"
    return f"a phrase at a time, because {stream_obstacle(manifest.preprocessing, manifest.stages)}"


def _contract(stage: Stage) -> str:
    def span(frames: int) -> str:
        rate_hz = stage.frame_rate_hz
        return f"{frames} frames ({frames / rate_hz:.2f} s)" if rate_hz else f"{frames} units"

    if isinstance(stage, Stateful):
        return f"stateful, with a delay of {span(stage.delay_frames)}"
    if isinstance(stage, Windowed):
        return f"windowed, looking {span(stage.left_frames)} back and {span(stage.right_frames)} ahead"
    return f"whole utterances of up to {span(stage.max_frames)}"


def _variants(stage: Stage) -> list[str]:
    names = []
    engines = defaultdict(list)
    for variant in stage.variants:
        if isinstance(variant, TensorRt):
            engines[variant.build].append("/".join(map(str, variant.sizes or [variant.frames])))
        elif isinstance(variant, Portable) and variant.cpu_only:
            names.append("portable (always on the CPU)")
        else:
            names.append(str(variant.__struct_config__.tag))
    built = [f"  engines: {build.in_full}, at {' and '.join(sizes)} frames" for build, sizes in engines.items()]
    return [f"  variants: {', '.join(names)}", *built]
