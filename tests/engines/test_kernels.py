"""The Triton kernels: run under the interpreter, and compiled for real GPUs."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from emg2speech_engines.kernels import attention, scan
from emg2speech_engines.kernels.ahead_of_time import compile_kernel
from emg2speech_export.models.layers.operators import attention_kernel, scan_kernel
from tests.engines.definitions import attention_case, attention_definition, scan_case, scan_definition
from tests.gpu_stand_in.ptx import assert_tensorrt_takes

TOLERANCE = {np.float32: 1e-4, np.float16: 5e-3}


@pytest.fixture(scope="module")
def interpret():
    """Triton chooses between interpreting and compiling once, on import, so this is another process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TRITON_INTERPRET", "1")
            pool.submit(int).result()
        yield lambda kernel, inputs, **options: pool.submit(kernel, *map(torch.tensor, inputs), **options).result()


def assert_close(found, expected, dtype):
    np.testing.assert_allclose(np.asarray(found), expected, atol=TOLERANCE[dtype] * np.abs(expected).max())


@pytest.mark.parametrize(
    ("time", "inner", "states", "lyric", "dtype"),
    [
        (1, 8, 8, True, np.float32),
        (33, 9, 8, False, np.float32),
        (19, 3, 12, True, np.float16),
        (5, 11, 1, False, np.float16),
    ],
)
def test_scan(interpret, time, inner, states, lyric, dtype):
    inputs = [x.astype(dtype) for x in scan_case(time, inner=inner, states=states)]
    for found, expected in zip(
        interpret(scan_kernel, inputs, lyric=lyric), scan_definition(*inputs, lyric=lyric), strict=True
    ):
        assert_close(found, expected, dtype)


def test_scan_carries_state_through_tiny_steps_as_mamba_ssm_does(interpret, mamba_ssm):
    x, dt, a, b, c, d, z, state = scan_case(12, inner=8, batch=1)
    dt = dt - 7
    d = 0 * d
    pieces = []
    state = 0 * state
    for part in (slice(5), slice(5, None)):
        y, state = interpret(
            scan_kernel,
            [x[:, part], dt[:, part], a, b[:, part], c[:, part], d, z[:, part], np.asarray(state)],
            lyric=False,
        )
        pieces.append(y)
    theirs = [torch.tensor(value).mT if value.ndim > 1 else torch.tensor(value) for value in (x, dt, a, b, c, d, z)]
    expected, last = mamba_ssm.selective_scan_fn(*theirs, delta_softplus=True, return_last_state=True)
    assert_close(torch.cat(pieces, 1), expected.mT.numpy(), np.float32)
    assert_close(state, last.mT.numpy(), np.float32)


@pytest.mark.parametrize(
    ("time", "left", "right", "size", "dtype"),
    [
        (1, 0, 0, 4, np.float32),
        (1, 31, 0, 16, np.float16),
        (15, 8, 7, 6, np.float32),
        (16, 8, 8, 40, np.float16),
        (17, 0, 17, 6, np.float32),
        (37, 31, 31, 40, np.float32),
    ],
)
def test_attention(interpret, time, left, right, size, dtype):
    inputs = [x.astype(dtype) for x in attention_case(time, left, right, size=size)]
    found = interpret(attention_kernel, inputs, scale=0.3).numpy()
    expected, defined = attention_definition(*inputs, scale=0.3)
    assert np.isfinite(found).all()
    assert_close(found[defined], expected[defined], dtype)


@pytest.mark.parametrize("capability", [89, 90])
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize(("width", "window"), [(512, 63), (768, 199), (512, 32)])
def test_compiles_to_ptx_that_tensorrt_takes(capability, precision, width, window):
    size = width // 8
    for launch, inputs, outputs in (
        (scan.plan(batch=1, time=9, a_shape=(8, width), lyric=width == 512), 8, 2),
        (attention.plan(batch=1, time=9, groups=4, table_shape=(8, window, size), scale=size**-0.5), 5, 1),
    ):
        kernel = compile_kernel(launch, [precision] * (inputs + outputs), capability)
        block = [kernel.threads, 1, 1]
        assert_tensorrt_takes(kernel.ptx.encode(), kernel.name, inputs=inputs, scalars=1, outputs=outputs, block=block)
        assert ("mma" in kernel.ptx) == (kernel.name == "windowed_attention")


def test_aligned_tensors_are_loaded_several_values_at_a_time():
    for launch, types in (
        (scan.plan(batch=1, time=9, a_shape=(8, 512), lyric=True), ["fp32"] * 10),
        (attention.plan(batch=1, time=9, groups=4, table_shape=(8, 63, 64), scale=0.1), ["fp16"] * 6),
    ):
        assert re.search(r"ld\.global\S*\.v[24]", compile_kernel(launch, types, 89).ptx)
        assert not re.search(r"ld\.global\S*\.v[24]", compile_kernel(replace(launch, aligned=()), types, 89).ptx)
