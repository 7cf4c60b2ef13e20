"""The built wheel, installed by itself outside the checkout. These tests download packages."""

import os
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import version

import pytest
import soundfile
from packaging.requirements import Requirement

from emg2speech_engines.onnx_runtime_cuda import swap_command
from tests.support import HELLO, ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it uses a POSIX shell and onnxruntime-gpu")


def test_a_plain_install_speaks_and_swaps_to_the_gpu_runtime(tmp_path):
    def shell(command, **variables):
        environment = os.environ | {"PATH": f"{tmp_path}/venv/bin:{os.environ['PATH']}"} | variables
        return subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )

    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.stat().st_size < 15e6
    assert 0 < sum(f.file_size for f in zipfile.ZipFile(wheel).infolist() if "/demo/" in f.filename) <= 10e6
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    assert shell(f"pip install -q --no-compile {wheel.name}").returncode == 0
    assert "No module named" in shell("python -c 'import torch'").stderr

    assert shell(f"emg2speech synth '{HELLO}' -o hello.wav").returncode == 0
    assert soundfile.info(tmp_path / "hello.wav").duration > 1
    for command, extra in (
        ("-export a.pt -o b", "export"),
        ("-train fit a -o b", "train"),
        (" live lsl --model demo", "live"),
    ):
        assert shell(f"emg2speech{command}").stderr.endswith(f'pip install ".[{extra}]"\n')

    # The files as they stand, through a repository of their own, so that the test does not depend on a commit.
    git = f"git --git-dir=source/.git --work-tree='{ROOT}' -c user.name=test -c user.email=test@localhost"
    assert shell(f"git init -q source && {git} add -A && {git} commit -qm all").returncode == 0
    assert shell(f"pip install -q --force-reinstall --no-deps git+file://{tmp_path}/source").returncode == 0
    assert shell(f"emg2speech synth '{HELLO}' -o from-git.wav").returncode == 0

    # Its dependencies are already there, apart from gigabytes of CUDA libraries that need a GPU to matter.
    assert shell(swap_command(), PIP_NO_DEPS="1").returncode == 0
    program = """import emg2speech, onnxruntime, importlib.metadata as m
print(onnxruntime.get_available_providers(), m.metadata('onnxruntime-gpu').get_all('Provides-Extra'))"""
    assert all(
        name in shell(f'python -c "{program}"').stdout for name in ("CUDAExecutionProvider", "'cuda'", "'cudnn'")
    )
    assert shell(f"emg2speech synth '{HELLO}' -o swapped.wav").returncode == 0
    assert "overwrite each other" not in shell("emg2speech doctor").stdout


@pytest.mark.parametrize("extra", ["tensorrt", "tensorrt-cu12", "tensorrt-rtx", "tensorrt-rtx-cu12"])
def test_the_gpu_extras_suit_either_cuda_and_only_a_tested_tensorrt(extra):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"][extra]
    bounds = {each.name: each.specifier for each in map(Requirement, listed)}
    assert "12.9.4" in bounds["cuda-bindings"]
    assert "13.0.3" in bounds["cuda-bindings"]
    tested = version("tensorrt-rtx" if "rtx" in extra else "tensorrt-lean-cu13-bindings")
    (lowest,) = (bound.version for bound in bounds[extra] if bound.operator == ">=")
    assert tested.startswith(f"{lowest}.")
