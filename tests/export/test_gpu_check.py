"""The parts of the GPU check that can run without a GPU."""

import ctypes
import json
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import torch

from emg2speech import Recording
from emg2speech.preprocessing import Feed, InputSpec, Preprocessing
from emg2speech_export.gpu_check import kernels, pipeline
from emg2speech_export.gpu_check.__main__ import run_checks
from emg2speech_export.models.layers import operators
from tests.gpu_stand_in.ptx import assert_tensorrt_takes


def test_it_needs_only_pytorch_triton_and_numpy(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    absent = ["click", "cuda", "msgspec", "onnx", "onnxruntime", "onnxscript", "platformdirs", "soundfile", "soxr"]
    program = f"""import runpy, sys; sys.modules.update(dict.fromkeys({absent}))
runpy.run_module('emg2speech_export.gpu_check', run_name='__main__')"""
    child = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "out.json"], capture_output=True, text=True, check=False
    )
    assert child.returncode == 1
    assert child.stderr.startswith("Error: PyTorch finds no CUDA GPU")


def test_the_peers_compute_the_same_thing():
    inputs = kernels.attention_inputs(37, 4, 9)
    torch.testing.assert_close(
        kernels.attention_by_sdpa(*inputs, scale=0.5), operators.attention_in_torch(*inputs, scale=0.5)
    )


def test_it_times_the_sdks_own_preprocessing():
    emg = 25 * np.random.default_rng(0).standard_normal((5000, 8))
    expected = (
        Feed(Recording(emg), InputSpec(channels=8, sample_rate_hz=1000), Preprocessing(), "m").preprocessed().frames
    )
    np.testing.assert_allclose(pipeline.preprocessed(emg), expected, atol=1e-6)


def test_it_launches_and_times_the_ptx_that_tensorrt_gets(monkeypatch):
    loaded = []
    launched = []

    def launch(function, *arguments):
        *shape, _, pointers, _ = arguments
        launched.append((shape, [ctypes.c_int32.from_address(pointer).value for pointer in pointers]))
        return 0

    def bench(run):
        run()
        return 1.0

    driver = SimpleNamespace(
        cuModuleLoadData=lambda module, code: loaded.append(code),
        cuModuleGetFunction=lambda function, module, name: 0,
        cuLaunchKernel=launch,
    )
    monkeypatch.setattr(kernels, "driver_library", lambda: driver)
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: tensor)
    monkeypatch.setattr(torch, "compile", lambda function: function)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (8, 9))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: SimpleNamespace(cuda_stream=1))
    monkeypatch.setattr("triton.testing.do_bench_cudagraph", bench)
    results = kernels.time_kernels()
    assert not [name for race in results.values() for name in race if "failed" in name]

    assert_tensorrt_takes(loaded[0], "selective_scan", inputs=8, scalars=1, outputs=2, block=launched[0][0][3:6])
    assert_tensorrt_takes(loaded[1], "windowed_attention", inputs=5, scalars=1, outputs=1, block=launched[1][0][3:6])
    assert [shape[:3] for shape, _ in launched] == [[64, 1, 1], [28, 8, 1]]
    assert (launched[0][1][8], launched[1][1][5]) == (448, 448)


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
