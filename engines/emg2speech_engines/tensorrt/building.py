"""Choose a builder, and build engines in a child process: a parser that aborts must not take the caller with it."""

import hashlib
import json
import subprocess
import sys
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path

from emg2speech_engines.cuda.gpu import find_gpu
from emg2speech_engines.graph import GraphError
from emg2speech_engines.tensorrt.libraries import (
    FULL,
    RTX,
    RTX_CAPABILITIES,
    Build,
    Precision,
    install_command,
    installed_version,
)

_PACKAGE = Path(__file__).parent.parent


@dataclass(frozen=True, kw_only=True)
class Job:
    graph: str  # The path of an fp32 ONNX graph.
    frames: int
    dynamic: bool  # Whether the engine takes any length up to `frames`.
    build: Build

    def cache_key(self, graph_digest: str) -> str:
        """Covers the graph's content and the code that shapes the engine, but not where the graph lies."""
        sources = [
            _PACKAGE / "specialize.py",
            *sorted(_PACKAGE.glob("kernels/*.py")),
            *sorted(_PACKAGE.glob("tensorrt/*.py")),
        ]
        settings = json.dumps(asdict(self) | {"graph": graph_digest}).encode()
        return hashlib.sha256(b"".join([settings, *(path.read_bytes() for path in sources)])).hexdigest()


def choose_build(
    compute_capability: int, *, library: str | None = None, precision: Precision = "fp16", plugins: bool = True
) -> Build:
    """Full TensorRT where it is installed and that GPU is here, and else TensorRT-RTX."""
    obstacles = []
    for candidate in [library] if library else [FULL, RTX]:
        version = installed_version(candidate)
        with_plugins = plugins and candidate == FULL
        if version is None or find_spec("onnx") is None:
            obstacles.append(f"{candidate} is not installed ({install_command(candidate)})")
        elif candidate == RTX and compute_capability not in RTX_CAPABILITIES:
            obstacles.append(f"{RTX} has no sm_{compute_capability} target")
        elif candidate == FULL and not _is_here(compute_capability):
            obstacles.append(f"{FULL} builds only on an sm_{compute_capability} GPU (--builder {RTX} needs none)")
        elif with_plugins and find_spec("triton") is None:
            raise GraphError(f"The plugins need Triton: {install_command(FULL)}. Or give --no-plugins.")
        else:
            return Build(
                library=candidate,
                version=version,
                compute_capability=compute_capability,
                precision=precision,
                plugins=with_plugins,
            )
    raise GraphError(f"No builder can make sm_{compute_capability} engines: {'; '.join(obstacles)}.")


def build_engine(job: Job, engine: Path) -> None:
    command = [sys.executable, "-P", "-m", "emg2speech_engines.tensorrt.builder", json.dumps(asdict(job)), str(engine)]
    child = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if child.returncode:
        cause = (child.stderr.strip().splitlines() or [f"it ended with status {child.returncode}"])[-1]
        other = f"--builder {RTX if job.build.library == FULL else FULL}"
        remedy = f"--no-plugins or {other}" if job.build.plugins else other
        raise GraphError(
            f"{job.build.library} could not build {Path(job.graph).name}: {cause.rstrip('.')}. Try {remedy}."
        )


def _is_here(compute_capability: int) -> bool:
    try:
        return find_gpu().compute_capability == compute_capability
    except GraphError:
        return False
