"""Check and time the GPU paths: `python -m emg2speech_export.gpu_check RESULTS.json`.

It needs a CUDA GPU, PyTorch, Triton and NumPy, and no network. Each result is written as soon as it is known.
"""

import argparse
import json
import shutil
import subprocess
import sys
import traceback
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from emg2speech_export.gpu_check import kernels, pipeline

_SANITIZER_SECONDS = 90


def sanitize() -> dict[str, Any]:
    sanitizer = shutil.which("compute-sanitizer")
    if not sanitizer:
        return {"skipped": "compute-sanitizer is not on the PATH"}
    program = "from emg2speech_export.gpu_check import kernels; assert kernels.check_plugin_kernels()['passed']"
    # With PyTorch's memory pool, a read past one tensor would land in another and go unseen.
    unpooled = "import os; os.environ['PYTORCH_NO_CUDA_MEMORY_CACHING'] = '1'"
    command = [sanitizer, "--error-exitcode", "1", sys.executable, "-c", f"{unpooled}; {program}"]
    child = subprocess.run(command, capture_output=True, text=True, timeout=_SANITIZER_SECONDS, check=False)
    return {"passed": not child.returncode, "output": (child.stdout + child.stderr)[-2000:]}


def run_checks(checks: dict[str, Callable[[], dict[str, Any]]], results: dict[str, Any], out: Path) -> bool:
    """One check's failure does not cost the others their turn on a GPU that may be borrowed."""
    for name, check in checks.items():
        try:
            results[name] = check()
        except Exception:
            results[name] = {"passed": False, "error": traceback.format_exc(limit=-3)}
        print(f"{name}: {json.dumps(results[name])}", flush=True)
        out.write_text(json.dumps(results, indent=2) + "\n", "utf-8")
    return all(results[name].get("passed", True) for name in checks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    out = parser.parse_args().results
    if not torch.cuda.is_available():
        sys.exit("Error: PyTorch finds no CUDA GPU. This check needs one, and a CUDA build of PyTorch.")
    checks: dict[str, Callable[[], dict[str, Any]]] = {
        "plugin_kernels": kernels.check_plugin_kernels,
        "pipeline": partial(pipeline.check_pipeline, "cuda"),
        "kernel_speed": kernels.time_kernels,
        "compute_sanitizer": sanitize,
    }
    machine = {"gpu": torch.cuda.get_device_name(), "torch": version("torch"), "triton": version("triton")}
    sys.exit(not run_checks(checks, machine, out))


if __name__ == "__main__":
    main()
