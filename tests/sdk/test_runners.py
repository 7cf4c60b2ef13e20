"""However the input is cut, and whatever shapes the engine has, a stage gives the result of one pass."""

from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emg2speech import RecordingError
from emg2speech.bundles import Bundle, Whole
from emg2speech.parallel import Cores
from emg2speech.runners import Cursor, GriffinLimGraph
from emg2speech.runtime import cpu_runner
from emg2speech.runtime.variants import runner_for
from emg2speech_engines.graph import FixedShapes
from emg2speech_engines.onnx_runtime import CpuGraph
from emg2speech_engines.specialize import fix_shape
from emg2speech_export.bundling.parts import vocoder_part
from emg2speech_export.synthetic import synthetic_emg, synthetic_mel
from emg2speech_export.torch_graph import reference
from tests.support import run_frames, small_encoder, small_vocoder, snr_db

PIECES = st.lists(st.integers(0, 50), min_size=1, max_size=6).filter(sum)


def pushed(runner, frames, pieces):
    cursor = Cursor()
    outputs = []
    for index, part in enumerate(np.split(frames, np.cumsum(pieces)[:-1]), 1):
        cursor.add(part[None])
        outputs += runner.advance([cursor], index == len(pieces))
    return np.concatenate([out[0] for out in outputs if out is not None])


def runners_of(stage, folder, sizes, scratch):
    for size in sizes:
        model = onnx.load(folder / stage.portable.file)
        fix_shape(model, size)
        onnx.save(model, scratch / f"{size}.onnx")
    fixed = FixedShapes({size: CpuGraph(scratch / f"{size}.onnx", threads=1) for size in sizes})
    small_blocks = msgspec.structs.replace(stage, block_frames=17)
    return [
        cpu_runner(small_blocks, folder, Cores(ThreadPoolExecutor(3), 3)),
        runner_for(small_blocks, CpuGraph(folder / stage.portable.file, threads=1)),
        runner_for(stage, fixed),
    ]


@pytest.fixture(scope="module")
def stateful(small_bundle, tmp_path_factory):
    stage = Bundle.open(small_bundle).manifest.stages[0]
    return runners_of(stage, small_bundle, (4, 32), tmp_path_factory.mktemp("fixed"))


@pytest.fixture(scope="module")
def windowed(small_bundle, tmp_path_factory):
    stage = Bundle.open(small_bundle).manifest.stages[1]
    return runners_of(stage, small_bundle, (16, 48), tmp_path_factory.mktemp("fixed"))


@given(PIECES)
def test_stateful(stateful, pieces):
    frames = synthetic_emg(sum(pieces), 8)
    expected = reference(small_encoder("cgs-ets"), frames)
    for runner in stateful:
        np.testing.assert_allclose(pushed(runner, frames, pieces), expected, atol=1e-4)


@given(PIECES)
def test_windowed(windowed, pieces):
    frames = synthetic_mel(sum(pieces))
    expected = reference(small_vocoder(), frames)
    for runner in windowed:
        assert snr_db(pushed(runner, frames, pieces), expected) > 80


def test_output_comes_as_soon_as_the_delay_allows(stateful):
    (out,) = stateful[0].advance([Cursor(synthetic_emg(40, 8)[None])], False)
    assert out.shape[1] == 40 - stateful[0].delay_frames


def test_griffin_lim_in_blocks_equals_one_pass(tmp_path):
    stage = msgspec.structs.replace(vocoder_part(None, causal=False), block_frames=90)
    frames = synthetic_mel(300)
    expected = GriffinLimGraph(stage.variants[0].iterations).run({"input": frames[None]})["output"][0]
    assert snr_db(run_frames(cpu_runner(stage, tmp_path), frames), expected) > 80


def test_whole_waits_for_the_end_and_refuses_more_than_its_limit(tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 20]>
        centre (float[batch, time, 80] input) => (float[batch, time, 80] output)
        { axes = Constant <value_ints = [1]> () mean = ReduceMean (input, axes) output = Sub (input, mean) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "centre.onnx")
    fields = {"name": "n", "description": "", "output": "mel", "max_frames": 100}
    stage = msgspec.convert(
        fields | {"kind": "whole", "variants": [{"variant": "portable", "file": "centre.onnx"}]}, Whole
    )
    runner = cpu_runner(stage, tmp_path)
    frames = synthetic_mel(100)
    np.testing.assert_allclose(pushed(runner, frames, [30, 0, 70]), frames - frames.mean(axis=0), atol=1e-5)
    with pytest.raises(RecordingError, match=r"at most 1\.2 s"):
        run_frames(runner, synthetic_mel(101))
