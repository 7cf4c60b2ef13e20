"""What TensorRT and a driver for CUDA 12 need of a plugin's code."""

import re
import subprocess
import tempfile
from pathlib import Path

from triton.backends.nvidia.compiler import get_ptxas


def assert_tensorrt_takes(code, name, *, inputs, scalars, outputs, block):
    assert b"\0" not in code, "TensorRT takes it as a C string"
    ptx = code.decode("ascii")
    assert float(re.search(r"^\.version (\S+)", ptx, re.MULTILINE)[1]) <= 8.0
    assert ".file" not in ptx, "an engine holds no path"
    parameters = re.findall(r"\.param \.(\w+)", ptx.split(f".entry {name}(")[1].split(")")[0])
    assert parameters == ["u64"] * inputs + ["u32"] * scalars + ["u64"] * outputs
    assert block == [int(re.search(r"\.reqntid (\d+)", ptx)[1]), 1, 1]

    target = re.search(r"^\.target (sm_(\d+)a?)", ptx, re.MULTILINE)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "kernel.ptx").write_bytes(code)
        command = [get_ptxas(int(target[2])).path, "-v", f"--gpu-name={target[1]}", "kernel.ptx"]
        report = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}
