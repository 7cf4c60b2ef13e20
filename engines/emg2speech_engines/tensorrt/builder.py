"""The child process that builds one engine: `python -m ...builder JOB ENGINE`. Its last error line is the cause."""

import json
import sys
from pathlib import Path
from typing import Any

import onnx

from emg2speech_engines.graph import INPUT, GraphError
from emg2speech_engines.operators import DOMAIN
from emg2speech_engines.specialize import specialized
from emg2speech_engines.tensorrt import libraries
from emg2speech_engines.tensorrt.building import Job
from emg2speech_engines.tensorrt.libraries import Build

_USUAL_FRAMES = 430  # Five seconds.


def ask_for_plugins(model: onnx.ModelProto) -> int:
    """Mark each custom node as an ahead-of-time plugin and remove the functions, which would win in silence."""
    nodes = [node for node in model.graph.node if node.domain == DOMAIN]
    settings = {"plugin_namespace": DOMAIN, "plugin_version": "1", "aot": 1}
    for node in nodes:
        node.attribute.extend(onnx.helper.make_attribute(key, value) for key, value in settings.items())
    del model.functions[:]
    return len(nodes)


def check_network(trt: Any, network: Any, build: Build, plugins: int) -> None:
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    if (found := sum(layer.type == trt.LayerType.PLUGIN_V3 for layer in layers)) < plugins:
        raise GraphError(f"only {found} of the {plugins} plugin layers reached the network")
    kinds = (trt.LayerType.CONVOLUTION, trt.LayerType.MATRIX_MULTIPLY)
    types = {layer.get_output(0).dtype for layer in layers if layer.type in kinds}
    if build.precision == "fp16" and types and trt.float16 not in types:
        raise GraphError("fp16 was asked for, but no product in the network is fp16")


def build(job: Job) -> Any:
    trt, model, plugins = libraries.load(job.build.library), specialized(job), 0
    if job.build.plugins:
        from emg2speech_engines.tensorrt.plugins import register

        register(job.build.compute_capability)
        plugins = ask_for_plugins(model)
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    serialized = model.SerializeToString()
    if not parser.parse(serialized):
        raise GraphError(" ".join(str(parser.get_error(0)).split()))
    check_network(trt, network, job.build, plugins)

    config = builder.create_builder_config()
    if job.build.precision == "fp32":
        config.clear_flag(trt.BuilderFlag.TF32)
    if job.build.library == libraries.RTX:
        config.num_compute_capabilities = 1
        config.set_compute_capability(getattr(trt.ComputeCapability, f"SM{job.build.compute_capability}"), 0)
    if job.dynamic:
        frame = tuple(network.get_input(0).shape)[2:]
        profile = builder.create_optimization_profile()
        profile.set_shape(INPUT, *((1, frames, *frame) for frames in (1, min(_USUAL_FRAMES, job.frames), job.frames)))
        config.add_optimization_profile(profile)
    return builder.build_serialized_network(network, config)


def main(settings: str, engine: str) -> None:
    fields = json.loads(settings)
    try:
        plan = build(Job(**fields | {"build": Build(**fields["build"])}))
    except GraphError as error:
        sys.exit(str(error))
    if plan is None:
        sys.exit(1)  # The logger has printed the cause.
    Path(engine).write_bytes(plan)


if __name__ == "__main__":
    main(*sys.argv[1:])
