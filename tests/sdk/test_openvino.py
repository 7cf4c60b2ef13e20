"""The OpenVINO engine. A processor without bf16 computes in fp32 when asked for it, so that choice can be tested."""

import json

import numpy as np
import pytest

from emg2speech import EngineError, Synthesizer
from emg2speech.cli import main
from tests.support import run, snr_db, succeeds

runtime = pytest.importorskip("emg2speech_engines.openvino_runtime")


def test_it_gives_the_cpus_speech_and_auto_takes_it_only_for_bf16(small_bundle, hello, monkeypatch):
    monkeypatch.setattr(runtime, "has_bf16", lambda: False)
    synth, plain = Synthesizer(small_bundle, engine="openvino"), Synthesizer(small_bundle)
    assert synth.engine.reason.endswith("encoder on ONNX Runtime, vocoder in fp32")
    assert (plain.engine.name, "this processor lacks" in plain.engine.reason) == ("cpu", True)
    expected = plain.synthesize(hello).samples
    assert all(snr_db(audio.samples, expected) > 60 for audio in synth.synthesize_many([hello] * 4))
    with pytest.raises(EngineError, match="no stateful stage"):
        Synthesizer("demo", engine="openvino")


def test_bf16_is_served_only_if_it_passes(small_bundle, tmp_path, monkeypatch):
    opened = []

    class Graph(runtime.OpenVinoGraph):
        def __init__(self, path, *, bf16, **settings):
            super().__init__(path, **settings)
            opened.append((path.name, bf16))
            self.gain = 1 + 0.5 * (bf16 and path.name in broken)

        def run(self, inputs):
            return {name: self.gain * value for name, value in super().run(inputs).items()}

    monkeypatch.setattr(runtime, "has_bf16", lambda: True)
    monkeypatch.setattr(runtime, "OpenVinoGraph", Graph)
    broken = ["vocoder.bf16.onnx", "vocoder.onnx"]
    for _ in range(2):
        assert Synthesizer(small_bundle, cache_dir=tmp_path / "a").engine.reason.endswith("vocoder in fp32")
    assert opened == [(name, True) for name in broken] + [("vocoder.tiled.onnx", False)] * 2
    broken = []
    assert Synthesizer(small_bundle, cache_dir=tmp_path / "b").engine.reason.endswith("vocoder in bf16")


def test_bench_times_each_stage_and_names_what_cannot_run():
    result = run(main, "bench", "demo", "--seconds", 1, "--engine", "cpu", "--engine", "openvino", "--json")
    cpu, other = map(json.loads, result.stdout.splitlines())
    assert (result.exit_code, list(cpu["stages"])) == (1, ["preprocessing", "encoder", "vocoder"])
    assert "no stateful stage" in other["error"]
    assert np.all(np.diff([0, *cpu["chunk_milliseconds"].values()]) > 0)
    assert cpu["first_audio_seconds"] > 0.02 < cpu["peak_megabytes"]
    assert "20 ms chunk, p99" in succeeds(main, "bench", "demo", "--seconds", 1, "--engine", "cpu").stdout
