import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import onnx
import pytest

from emg2speech_engines.graph import GraphError
from emg2speech_engines.onnx_runtime import CpuGraph
from emg2speech_engines.specialize import in_half_precision, with_fixed_shape
from emg2speech_engines.tensorrt import builder, building
from emg2speech_engines.tensorrt.libraries import FULL, RTX
from tests.support import ROOT

trt = pytest.importorskip("tensorrt_rtx")


@pytest.mark.skipif(not find_spec("tensorrt_lean_bindings"), reason="tensorrt-lean is not installed")
def test_plugins_register_and_plan_their_launches(small_bundle, tmp_path):
    model = with_fixed_shape(in_half_precision(onnx.load(small_bundle / "encoder.onnx")), 40)
    onnx.save(model, tmp_path / "encoder.onnx")
    # The types and shapes that reach the plugins are read off a real run.
    names = {name for node in model.graph.node if node.domain for name in node.input}
    shapes = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in model.graph.input}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    onnx.save(model, tmp_path / "exposed.onnx")
    values = CpuGraph(tmp_path / "exposed.onnx", threads=1).run({n: np.ones(s, np.float32) for n, s in shapes.items()})
    tensors = {n: (onnx.helper.np_dtype_to_tensor_dtype(values[n].dtype), values[n].shape) for n in names}

    command = [sys.executable, "-m", "tests.engines.plugin_probe", tmp_path / "encoder.onnx", json.dumps(tensors)]
    scan, attention, _ = json.loads(subprocess.check_output(command, cwd=ROOT, text=True).splitlines()[-1])
    common = {"is_cubin": True, "block": [128, 1, 1], "scalars": [40]}
    scanned = [["FLOAT", [1, 40, 32]], ["FLOAT", [1, 8, 32]]]
    assert scan == common | {"kernel": "selective_scan", "outputs": scanned, "grid": [4, 1, 1]}
    assert attention == common | {
        "kernel": "windowed_attention",
        "outputs": [["HALF", [1, 40, 8, 4]]],
        "grid": [3, 8, 1],
    }


def test_a_network_that_is_not_what_was_asked_for_is_refused(small_bundle):
    logger = trt.Logger(trt.Logger.ERROR)
    network = trt.Builder(logger).create_network(0)
    parser = trt.OnnxParser(network, logger)
    assert parser.parse(with_fixed_shape(onnx.load(small_bundle / "encoder.onnx"), 4).SerializeToString())
    builder.check_network(trt, network, building.choose_build(89, precision="fp32"), 0)
    with pytest.raises(GraphError, match="only 0 of the 3 plugin layers"):
        builder.check_network(trt, network, building.choose_build(89, precision="fp32"), 3)
    with pytest.raises(GraphError, match="no product in the network is fp16"):
        builder.check_network(trt, network, building.choose_build(89), 0)


def test_a_failed_build_reports_its_cause_and_the_way_round(tmp_path):
    text = '<ir_version: 10, opset_import: ["" : 20]> g (float[1] x) => (float[1] y) { y = Levitate (x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "bad.onnx")
    job = building.Job(graph=str(tmp_path / "bad.onnx"), frames=1, dynamic=False, build=building.choose_build(89))
    with pytest.raises(GraphError, match=r"Levitate.*--builder tensorrt"):
        building.build_engine(job, tmp_path / "bad.engine")
    assert not (tmp_path / "bad.engine").exists()


@pytest.mark.parametrize(
    ("installed", "here", "options", "outcome"),
    [
        ({FULL, RTX}, True, {}, (FULL, True)),
        ({FULL, RTX}, True, {"plugins": False}, (FULL, False)),
        ({FULL, RTX}, True, {"library": RTX}, (RTX, False)),
        ({FULL, RTX}, False, {}, (RTX, False)),
        ({RTX}, True, {}, (RTX, False)),
        ({FULL, RTX}, False, {"library": FULL}, "--builder tensorrt-rtx needs none"),
        (set(), True, {}, r'pip install "\.\[tensorrt-rtx\]"'),
    ],
)
def test_the_choice_of_builder(monkeypatch, installed, here, options, outcome):
    monkeypatch.setattr(building, "installed_version", lambda library: "1.0" if library in installed else None)
    monkeypatch.setattr(building, "_is_here", lambda _: here)
    if isinstance(outcome, str):
        with pytest.raises(GraphError, match=outcome):
            building.choose_build(89, **options)
    else:
        build = building.choose_build(89, **options)
        assert (build.library, build.plugins) == outcome
