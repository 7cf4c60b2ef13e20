"""The builder, on the real TensorRT-RTX."""

import os
from dataclasses import replace

import onnx
import pytest
import tensorrt_rtx as trt

from emg2speech_engines import child
from emg2speech_engines.graph import GraphError
from emg2speech_engines.specialize import for_gpu
from emg2speech_engines.tensorrt import builder, libraries
from emg2speech_engines.tensorrt.build import RTX
from emg2speech_engines.tensorrt.job import EngineJob

FP32 = libraries.installed(RTX).build(89, "fp32", plugins=False)


def layer_types(model, inspect=lambda network: None):
    logger = libraries.logger_of(trt)
    network = trt.Builder(logger).create_network(0)
    parser = trt.OnnxParser(network, logger)
    assert parser.parse(model.SerializeToString())
    inspect(network)
    return {network.get_layer(index).type for index in range(network.num_layers)}


@pytest.mark.parametrize("file", ["encoder.onnx", "encoder.single-pass.onnx"])
def test_the_parsed_network_holds_no_loop(small_bundle, file):
    assert trt.LayerType.RECURRENCE in layer_types(onnx.load(small_bundle / file))
    loops = {trt.LayerType.RECURRENCE, trt.LayerType.ITERATOR, trt.LayerType.TRIP_LIMIT, trt.LayerType.LOOP_OUTPUT}
    assert not loops & layer_types(for_gpu(small_bundle / file, longest=448, half=True))


@pytest.mark.parametrize(
    ("build", "plugins", "message"),
    [(FP32, 3, "only 0 of the 3 plugin layers"), (replace(FP32, precision="fp16"), 0, "no product in the network")],
)
def test_a_network_that_is_not_what_was_asked_for_is_refused(small_bundle, build, plugins, message):
    model = for_gpu(small_bundle / "encoder.onnx", longest=4, half=False)
    layer_types(model, lambda network: builder.check_network(trt, network, FP32, 0))
    with pytest.raises(GraphError, match=message):
        layer_types(model, lambda network: builder.check_network(trt, network, build, plugins))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("output = Levitate (input)", "Levitate"),
        # It parses, but no profile can hold it.
        ("three = Constant <value_floats = [1.0, 2.0, 3.0]> () output = Add (input, three)", "(?i)broadcast|dimension"),
    ],
)
def test_a_failed_build_gives_tensorrts_own_words(tmp_path, body, cause):
    header = '<ir_version: 10, opset_import: ["" : 20]> g (float[1, time] input) => (float[1, time] output)'
    onnx.save(onnx.parser.parse_model(f"{header} {{ {body} }}"), tmp_path / "bad.onnx")
    job = EngineJob(graph=tmp_path / "bad.onnx", profiles=((8, 8),), build=FP32)
    with pytest.raises(GraphError, match=cause):
        child.call(builder.build, job, tmp_path / "bad.engine")
    assert not (tmp_path / "bad.engine").exists()


def test_a_child_gives_its_result_its_error_or_its_crash():
    assert child.call(os.getppid) == os.getpid()
    with pytest.raises(GraphError, match="ZeroDivisionError"):
        child.call(divmod, 1, 0)
    with pytest.raises(GraphError, match=r"crashed \(Aborted\): last words"):
        child.call(exec, "import os; print('last words', flush=True); os.abort()")
