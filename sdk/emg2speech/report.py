"""A bundle in words, for `emg2speech inspect` and for the end of an export."""

from collections import defaultdict

import msgspec

from emg2speech import mel
from emg2speech.manifest import Manifest, Stage, Stateful, TensorRt, Windowed
from emg2speech.pipeline import latency_seconds, stream_obstacle
from emg2speech.preprocessing import InputSpec, Preprocessing
from emg2speech_engines.graph import FixedShapes


def describe_input(spec: InputSpec, steps: Preprocessing) -> list[str]:
    unit = f"{spec.microvolts_per_unit:g} uV a unit" if spec.microvolts_per_unit else "unit not known"
    level = f"usual amplitude {spec.amplitude:.3g}" if spec.amplitude else "amplitude not measured"
    lines = [
        f"input: {spec.channels} channels at {spec.sample_rate_hz:g} Hz, {unit}, {level}, {spec.mains_hz:g} Hz mains"
    ]
    if spec.simulated:
        lines.append("  trained on simulated EMG: it does not understand real recordings")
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
    delays = [stage.live.runner(FixedShapes({})).delay_frames for stage in manifest.stages]
    if latency := latency_seconds(manifest.input, manifest.preprocessing, delays):
        live = f"streams with an algorithmic delay of {1000 * latency:.1f} ms"
    else:
        live = f"a phrase at a time, because {stream_obstacle(manifest.preprocessing, delays)}"
    return [*lines, f"output: mono at {mel.SAMPLE_RATE_HZ} Hz", f"live: {live}"]


def _contract(stage: Stage) -> str:
    def span(frames: int) -> str:
        return f"{frames} frames ({frames / mel.FRAME_RATE_HZ:.2f} s)"

    if isinstance(stage, Stateful):
        return f"stateful, with a delay of {span(stage.delay_frames)}"
    if isinstance(stage, Windowed):
        return f"windowed, looking {span(stage.left_frames)} back and {span(stage.right_frames)} ahead"
    return f"whole utterances of up to {span(stage.max_frames)}"


def _variants(stage: Stage) -> list[str]:
    names, engines = [], defaultdict(list)
    for v in stage.variants:
        if isinstance(v, TensorRt):
            engines[v.build].append(str(v.frames))
        else:
            names.append(str(v.__struct_config__.tag))
    return [f"  variants: {', '.join(names)}"] + [f"  engines: {k}, {'/'.join(n)} frames" for k, n in engines.items()]
