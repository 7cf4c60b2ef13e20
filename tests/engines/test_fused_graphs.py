"""Whole ONNX files on the fused kernels, beside ONNX Runtime."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from emg2speech_engines.fused import library
from emg2speech_engines.fused.coverage import covered
from emg2speech_engines.fused.graph import FusedGraph, WithFallback
from emg2speech_engines.fused.onnx_file import read_graph
from emg2speech_engines.fused.planning.tensors import NotCoveredError
from emg2speech_engines.onnx_runtime import CpuGraph
from tests.engines.fused_support import AVX2, FORMS, HOST, assert_close, guarded_run, noise, team_for
from tests.support import ROOT

STORED = ROOT / "tests/stored"
ROUNDS = int(os.environ.get("EMG2SPEECH_FUZZ_ROUNDS", "40"))
GRAPHS = [
    "bundle-1/encoder.onnx",
    "bundle-1/vocoder.onnx",
    "bundle-1/vocoder.streaming.onnx",
    "text-2/encoder.onnx",
    "units-2/encoder.onnx",
    "units-2/vocoder.streaming.onnx",
]


def contents_of(folder):
    return {path.name: memoryview(path.read_bytes()) for path in folder.iterdir()}


def inputs_for(path, batch, frames):
    """With some real history in the state, as ONNX Runtime leaves it."""
    rng = np.random.default_rng(frames)
    sizes = {"batch": batch, "time": frames}
    inputs = {}
    for value in onnx.load(path, load_external_data=False).graph.input:
        shape = [sizes.get(dimension.dim_param, dimension.dim_value) for dimension in value.type.tensor_type.shape.dim]
        inputs[value.name] = {"input": noise(rng, *shape), "mask": np.ones(shape), "state": np.zeros(shape)}[value.name]
    inputs = {name: value.astype(np.float32) for name, value in inputs.items()}
    for _ in range(40 // frames + 1 if "state" in inputs else 0):
        inputs["state"] = CpuGraph(path, threads=1).run(inputs)["next_state"]
    return inputs


def parsed(body, signature="(float[1, time, 4] input, float[1, 1] state) => (float[1, time, 4] output)"):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 20]> g {signature} {{ {body} }}')
    return {"g.onnx": memoryview(model.SerializeToString())}


@pytest.mark.parametrize("file", GRAPHS)
def test_the_reader_agrees_with_the_onnx_package(file):
    path = STORED / file
    found = read_graph(path.name, contents_of(path.parent))
    graph = onnx.load(path).graph
    assert [(node.inputs, node.outputs) for node in found.nodes] == [
        (tuple(n.input), tuple(n.output)) for n in graph.node
    ]
    for tensor in graph.initializer:
        np.testing.assert_array_equal(found.constants[tensor.name], onnx.numpy_helper.to_array(tensor), strict=True)


@pytest.mark.parametrize("file", GRAPHS)
@pytest.mark.parametrize(("batch", "frames"), [(1, 7), (2, 70)])
def test_a_stored_graph_gives_what_onnx_runtime_does(file, batch, frames):
    path = STORED / file
    inputs = inputs_for(path, batch, frames)
    if batch > 1 and "mask" in inputs:
        inputs["mask"][1, -3:] = 0
    expected = CpuGraph(path, threads=1).run(inputs)
    source = covered(path.name, contents_of(path.parent))
    for form in FORMS:
        for name, found in zip(source.graph.outputs, guarded_run(source.graph, inputs, form), strict=True):
            assert_close(found, expected[name], form)
    # And again with tensors that take each other's places.
    for name, found in FusedGraph(source, team_for(HOST.vectors)).run(inputs).items():
        assert_close(found, expected[name])


def test_a_layer_is_one_call():
    path = STORED / "bundle-1/vocoder.onnx"
    source = covered(path.name, contents_of(path.parent))
    layers = sum(node.operator in ("Conv", "ConvTranspose") for node in source.graph.nodes)
    program = FusedGraph(source, team_for(HOST.vectors)).program(inputs_for(path, 1, 50))
    assert len(program.calls) == layers + 1  # The last is the tanh.


def test_a_streams_step_holds_little_more_than_a_single_pass():
    def workspace_bytes(path):
        source = covered(path.name, contents_of(path.parent))
        return FusedGraph(source, team_for(HOST.vectors)).program(inputs_for(path, 1, 400)).size

    step = workspace_bytes(STORED / "bundle-1/vocoder.streaming.onnx")
    assert step < 3 * workspace_bytes(STORED / "bundle-1/vocoder.onnx")


def test_many_callers_and_threads_give_the_same_bits():
    path = STORED / "bundle-1/vocoder.onnx"
    source = covered(path.name, contents_of(path.parent))
    cases = [inputs_for(path, 1, frames) for frames in range(1, 150, 2)]
    expected = list(map(FusedGraph(source, team_for(HOST.vectors, 1)).run, cases))
    with ThreadPoolExecutor(2) as callers:
        for found, wanted in zip(
            callers.map(FusedGraph(source, team_for(HOST.vectors, 5)).run, cases), expected, strict=True
        ):
            np.testing.assert_array_equal(found["output"], wanted["output"])


def test_positions_and_flags_come_from_a_prelude():
    contents = parsed("""
        one = Constant <value_float = 1.0> ()
        five = Constant <value_float = 5.0> ()
        last = Constant <value_ints = [1]> ()
        length = Shape <start = 1, end = 2> (input)
        first = Squeeze (state)
        count = Cast <to = 1> (length)
        ends = Add (first, count)
        end = Squeeze (ends)
        places = Range (first, end, one)
        column = Unsqueeze (places, last)
        waves = Cos (column)
        early = Less (column, five)
        turned = Mul (input, waves)
        matrix = Constant <value = float[3, 3] {1, 2, 3, 4, 5, 6, 7, 8, 9}> ()
        mixed = MatMul (matrix, input)
        output = Where (early, turned, mixed)
    """)
    graph = FusedGraph(covered("g.onnx", contents), team_for(HOST.vectors))
    for first in (0, 3, 9):
        inputs = {"input": noise(np.random.default_rng(0), 1, 3, 4), "state": np.float32([[first]])}
        expected = CpuGraph(Path("g.onnx"), threads=1, contents=contents).run(inputs)
        assert_close(graph.run(inputs)["output"], expected["output"])


def test_an_operator_without_a_kernel_is_named():
    with pytest.raises(NotCoveredError, match="no kernel for Sin"):
        covered("g.onnx", parsed("output = Sin (input)"))


def test_a_shape_that_cannot_be_planned_runs_on_onnx_runtime():
    contents = parsed("""
        one = Constant <value_ints = [1]> ()
        end = Constant <value_ints = [99]> ()
        first = Constant <value_ints = [0]> ()
        head = Slice (input, first, one, one)
        tail = Slice (input, one, end, one)
        output = Concat <axis = 1> (tail, head)
    """)
    fused = FusedGraph(covered("g.onnx", contents), team_for(HOST.vectors))
    inputs = {"input": np.float32([[[1, 2, 3, 4]]]), "state": np.float32([[0]])}
    with pytest.raises(NotCoveredError, match="empty"):
        fused.run(inputs)
    either = WithFallback(fused, CpuGraph(Path("g.onnx"), threads=1, contents=contents))
    np.testing.assert_array_equal(either.run(inputs | {"keep": (0, 1)})["output"], inputs["input"])


@pytest.mark.parametrize("file", ["bundle-1/encoder.onnx", "bundle-1/vocoder.onnx", "text-2/encoder.onnx"])
def test_a_damaged_graph_is_refused_or_stays_in_bounds(file):
    path = STORED / file
    contents = contents_of(path.parent)
    inputs = inputs_for(path, 1, 9)
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(ROUNDS):
        model = onnx.load_model_from_string(bytes(contents[path.name]))
        lists = [attribute.ints for node in model.graph.node for attribute in node.attribute if attribute.ints]
        lists += [tensor.dims for tensor in model.graph.initializer if len(tensor.dims) > 1]
        numbers = lists[rng.integers(len(lists))]
        numbers[:] = rng.permutation(numbers) if rng.random() < 0.5 else numbers + rng.integers(-2, 3, len(numbers))
        damaged = model.SerializeToString()[: None if rng.random() < 0.9 else rng.integers(1000)]
        try:
            guarded_run(covered(path.name, contents | {path.name: memoryview(damaged)}).graph, inputs, HOST.vectors)
        except NotCoveredError:
            outcomes.add("refused")
        else:
            outcomes.add("ran")
    assert outcomes == {"refused", "ran"}


@pytest.mark.parametrize("has_bf16", [False, True])
def test_the_neon_form_compiles(has_bf16):
    target = {"triple": "aarch64-unknown-linux-gnu", "cpu": "generic", "features": "+bf16" if has_bf16 else ""}
    code = library.machine_code(replace(AVX2, vectors="NEON", lanes=4, registers=32, has_bf16=has_bf16, **target))
    assert (code[:4], code[18]) == (b"\x7fELF", 183)  # The format's number for AArch64.
