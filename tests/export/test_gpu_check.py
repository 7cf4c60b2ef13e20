"""The parts of the GPU check that can run without a GPU."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

pytest.importorskip("triton")

from emg2speech_export.gpu_check import kernels, pipeline
from emg2speech_export.gpu_check.__main__ import run_checks
from emg2speech_export.models import operators


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_it_needs_only_pytorch_triton_and_numpy(tmp_path):
    absent = ["click", "cuda", "msgspec", "onnx", "onnxruntime", "onnxscript", "platformdirs", "soundfile", "soxr"]
    program = f"""import runpy, sys; sys.modules.update(dict.fromkeys({absent}))
runpy.run_module('emg2speech_export.gpu_check', run_name='__main__')"""
    child = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "out.json"], capture_output=True, text=True, check=False
    )
    assert child.returncode == 1
    assert child.stderr.startswith("Error: PyTorch finds no CUDA GPU")


def test_the_peers_compute_the_same_thing():
    inputs = kernels.scan_inputs(37, 6)
    torch.testing.assert_close(
        kernels.scan_by_doubling(*inputs), operators.selective_scan(*inputs, lyric=True)[0], atol=1e-4, rtol=1e-4
    )
    inputs = kernels.attention_inputs(37, 4, 9)
    torch.testing.assert_close(
        kernels.attention_by_sdpa(*inputs, scale=0.5), operators.attention_in_torch(*inputs, scale=0.5)
    )


def test_a_case_notices_a_wrong_or_unwritten_output():
    for case in kernels.cases([3]):
        assert case.error(case.expected) == 0
        assert case.error([1.1 * value for value in case.expected]) > 0.09
        assert not case.error([*case.expected[:-1], torch.nan * case.expected[-1]]) <= 1


def test_results_are_written_even_when_a_check_fails(tmp_path):
    small = replace(pipeline.V1, upsample_initial_channel=16)
    checks = {
        "broken": lambda: 1 / 0,
        "pipeline": lambda: pipeline.check_pipeline("cpu", vocoder_config=small, rounds=1),
    }
    assert not run_checks(checks, {}, tmp_path / "out.json")
    results = json.loads((tmp_path / "out.json").read_text())
    assert "ZeroDivisionError" in results["broken"]["error"]
    assert results["pipeline"]["passed"]
