"""Build an engine with TensorRT-RTX, which needs no GPU. Its parser can abort, so it runs in a child process."""

import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from emg2speech_engines.graph import GraphError

NAME = "tensorrt-rtx"


def installed_version() -> str:
    if find_spec("tensorrt_rtx") is None:
        raise GraphError(f'Engines need TensorRT-RTX. In the emg2speech checkout, run: pip install ".[{NAME}]"')
    return version(NAME)


def build(graph: Path, engine: Path, compute_capability: int) -> None:
    command = [sys.executable, "-P", "-m", __name__, str(graph), str(engine), str(compute_capability)]
    child = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if child.returncode:
        cause = (child.stderr.strip().splitlines() or [f"it ended with status {child.returncode}"])[-1]
        raise GraphError(f"TensorRT-RTX could not build {engine.name}: {cause}")


def _build_here(graph: str, engine: str, compute_capability: str) -> None:
    import tensorrt_rtx as trt

    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(graph):
        sys.exit(" ".join(str(parser.get_error(0)).split()))
    config = builder.create_builder_config()
    config.num_compute_capabilities = 1
    config.set_compute_capability(getattr(trt.ComputeCapability, f"SM{compute_capability}"), 0)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        sys.exit(1)  # The logger has printed the cause.
    Path(engine).write_bytes(plan)


if __name__ == "__main__":
    _build_here(*sys.argv[1:])
