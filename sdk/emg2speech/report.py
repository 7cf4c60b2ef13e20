"""A bundle in words, for `emg2speech inspect` and for the end of an export."""

from collections import defaultdict

import msgspec

from emg2speech import mel
from emg2speech.manifest import Manifest, Portable, Stage, Stateful, TensorRt, Windowed
from emg2speech.pipeline import latency_seconds, stream_obstacle
from emg2speech.preprocessing import InputSpec, Preprocessing


def describe_input(spec: InputSpec, steps: Preprocessing) -> list[str]:
    unit = f"{spec.microvolts_per_unit:g} uV a unit" if spec.microvolts_per_unit else "unit not known"
    level = f"usual amplitude {spec.amplitude:.3g}" if spec.amplitude else "amplitude not measured"
    lines = [
        f"input: {spec.channels} channels at {spec.sample_rate_hz:g} Hz, {unit}, {level}, {spec.mains_hz:g} Hz mains"
    ]
    if spec.simulated:
        lines.append("  trained on simulated data: it does not understand real recordings")
    lines.append(f"preprocessing, {'causal' if steps.causal else 'zero-phase'}:")
    for step in msgspec.to_builtins([*steps.filters, *steps.features]):
        name = step.pop("step")
        values = (f"{key} {value:g}" if isinstance(value, float) else f"{key} {value}" for key, value in step.items())
        lines.append(f"  {name}: {', '.join(values)}".rstrip(": "))
    return lines


def describe(manifest: Manifest) -> list[str]:
    lines = describe_input(manifest.input, manifest.preprocessing)
    for stage in manifest.stages:
        size = f", {stage.parameters:,} parameters" * bool(stage.parameters)
        lines += [f"{stage.name}: {stage.description}{size}", f"  {_contract(stage)}", *_variants(stage)]
        if stage.live is not stage:
            lines += [f"  live: {_contract(stage.live)}", *(f"  {line}" for line in _variants(stage.live))]
    lines += [f"head: {len(head.symbols)} {head.name.replace('text', 'pieces of text')}" for head in manifest.heads]
    if manifest.lexicon or any(head.name == "text" for head in manifest.heads):
        lines.append(f"text: by {'beam search with a lexicon' if manifest.lexicon else 'greedy decoding'}")
    if manifest.stages[-1].output != "audio":
        return lines + ["output: units. For speech, export with --unit-decoder."] * (len(manifest.stages) > 1)
    if latency := latency_seconds(manifest.input, manifest.preprocessing, manifest.stages):
        live = f"streams with an algorithmic delay of {1000 * latency:.1f} ms"
    else:
        live = f"a phrase at a time, because {stream_obstacle(manifest.preprocessing, manifest.stages)}"
    return [*lines, f"output: mono at {mel.SAMPLE_RATE_HZ} Hz", f"live: {live}"]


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
    names, engines = [], defaultdict(list)
    for v in stage.variants:
        if isinstance(v, TensorRt):
            engines[v.build].append("/".join(map(str, v.sizes or [v.frames])))
        else:
            names.append(
                f"{v.__struct_config__.tag}" + " (always on the CPU)" * (isinstance(v, Portable) and v.cpu_only)
            )
    built = [f"  engines: {build.in_full}, at {' and '.join(sizes)} frames" for build, sizes in engines.items()]
    return [f"  variants: {', '.join(names)}", *built]
