"""The GPU engines' whole path, on a stand-in GPU, and their refusals on a machine with none."""

import inspect
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from ctypes.util import find_library

import numpy as np
import onnxruntime
import pytest

tensorrt_rtx = pytest.importorskip("tensorrt_rtx")

from emg2speech import BundleError, EngineError, Synthesizer, cli, doctor  # noqa: E402
from emg2speech.agreement import compare  # noqa: E402
from emg2speech.bundle import Bundle  # noqa: E402
from emg2speech_export import cli as export  # noqa: E402
from tests import gpu_stand_in  # noqa: E402
from tests.support import HELLO, fails, snr_db, succeeds  # noqa: E402

no_gpu = pytest.mark.skipif(bool(find_library("cuda")), reason="this machine has an NVIDIA driver")


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    monkeypatch.setenv("EMG2SPEECH_CACHE", str(tmp_path / "cache"))
    return gpu_stand_in.StandInGpu(monkeypatch)


@pytest.fixture
def voice(gpu, small_bundle, tmp_path):
    succeeds(export.main, small_bundle, "-o", tmp_path / "voice", "--target", "rtx4090")
    gpu.built.clear()
    return tmp_path / "voice"


def assert_same_speech(found, expected):
    assert compare(found.samples, expected.samples, output="audio", full_precision=False)


def test_the_stand_in_has_the_real_signatures():
    for name in ("Runtime", "ICudaEngine", "IExecutionContext", "IRuntimeConfig", "IRuntimeCache"):
        for method, ours in vars(getattr(gpu_stand_in, name)).items():
            if not method.startswith("_"):
                real = getattr(getattr(tensorrt_rtx, name), method)
                assert callable(real) == callable(ours)
                if callable(ours):
                    overloads = [
                        re.findall(r"(?:^|, )(\w+): ", text)
                        for text in re.findall(rf"{method}\((.*)\) ->", real.__doc__)
                    ]
                    assert list(inspect.signature(ours).parameters) in overloads
    for name, ours in vars(gpu_stand_in.Driver).items():
        if name.startswith("cu"):
            real = inspect.signature(getattr(gpu_stand_in.real_driver, name))
            assert list(inspect.signature(ours).parameters)[1:] == list(real.parameters)


def test_any_length_runs_in_cuda_graphs_and_only_audio_leaves_the_gpu(gpu, voice, hello):
    with Synthesizer(voice) as synth, Synthesizer(voice, engine="cpu") as cpu:
        assert synth.engine.name == "tensorrt"
        assert "tensorrt-rtx 1.7, sm_89, fp16 on Stand-in (sm_89, driver for CUDA 13.1)" in synth.engine.reason
        for samples in (60, 1500, 15_000):
            emg, gpu.driver.downloaded_floats, gpu.driver.graph_launches = np.resize(hello, (samples, 8)), 0, 0
            audio = synth.synthesize(emg)
            assert (gpu.driver.downloaded_floats, gpu.driver.graph_launches >= 2) == (len(audio.samples), True)
            assert_same_speech(audio, cpu.synthesize(emg))
            assert compare(synth.spectrogram(emg), cpu.spectrogram(emg), output="mel", full_precision=False)
        blocks = len(gpu.driver.memory)
        synth.synthesize(emg)
        assert len(gpu.driver.memory) == blocks
    assert (gpu.built, gpu.driver.memory, gpu.driver.handles, gpu.driver.contexts) == ([], {}, {}, 0)


def test_threads_share_the_engines(voice, hello):
    inputs = [hello[start:] for start in range(0, 1600, 200)]
    with Synthesizer(voice) as synth, ThreadPoolExecutor(8) as pool:
        for emg, audio in zip(inputs, list(pool.map(synth.synthesize, inputs)), strict=True):
            np.testing.assert_array_equal(audio.samples, synth.synthesize(emg).samples)


def test_streams_and_full_tensorrt_and_no_capture(gpu, causal_bundle, tmp_path, hello):
    gpu.versions, gpu.driver.can_capture = {"tensorrt": "11.4"}, False
    log = succeeds(
        export.main, causal_bundle, "-o", tmp_path / "voice", "--target", "local", "--precision", "fp32"
    ).stderr
    assert "tensorrt 11.4, sm_89, fp32, with plugins" in log
    with Synthesizer(tmp_path / "voice", engine="tensorrt") as synth, Synthesizer(causal_bundle, engine="cpu") as cpu:
        streams, emg = [synth.stream(), synth.stream()], [hello[:900], hello[900:1800]]
        pieces = [
            synth.push_many(streams, chunks)
            for chunks in zip(*(np.split(x, [3, 20, 150, 160]) for x in emg), strict=True)
        ]
        assert synth.latency_seconds == cpu.latency_seconds
        for index, stream in enumerate(streams):
            found = np.concatenate([*(piece[index].samples for piece in pieces), stream.flush().samples])
            assert snr_db(found, cpu.synthesize(emg[index]).samples) > 60


def test_a_second_load_reuses_verdicts_and_kernels_and_a_second_export_reuses_engines(gpu, voice):
    Synthesizer(voice).close()
    assert gpu.driver.graph_launches > 0
    gpu.driver.graph_launches = 0
    Synthesizer(voice).close()
    assert (gpu.driver.graph_launches, gpu.kernel_caches_used) == (0, 4)
    succeeds(export.main, voice, "--target", "RTX 4090")
    assert (gpu.built, len(Bundle.open(voice).manifest.engine_files)) == ([], 4)


@pytest.mark.parametrize("change", [{"capability": 86}, {"versions": {"tensorrt-rtx": "1.8"}}])
def test_engines_for_another_gpu_or_version_are_rebuilt_once(gpu, voice, hello, change):
    vars(gpu).update(change)
    for _ in range(2):
        with Synthesizer(voice, engine="tensorrt") as synth:
            assert_same_speech(synth.synthesize(hello), Synthesizer(voice, engine="cpu").synthesize(hello))
    assert len(gpu.built) == 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"capability": 90}, r"engines are for tensorrt-rtx 1\.7, sm_89.*emg2speech-export .* --target local"),
        ({"versions": {}}, r'pip install "\.\[tensorrt-rtx\]"'),
        ({"load_error": "Cannot find plugin: SelectiveScan"}, r"Cannot find plugin: SelectiveScan.*--target local"),
        ({"fault": lambda name, value: value * np.nan}, r"encoder fails the bundle's check.*--precision fp32"),
        ({"fault": lambda name, value: value * (value.shape[-1] != 256)}, "vocoder fails the bundle's check"),
        ({"fault": lambda name, value: value * (name != "next_state" or np.nan)}, "encoder fails the bundle's check"),
        ({"fault": lambda name, value: value + (value.shape[1] == 512)}, "encoder fails the bundle's check"),
    ],
)
def test_a_named_engine_refuses_and_auto_moves_on(gpu, voice, change, message):
    vars(gpu).update(change)
    with pytest.raises(EngineError, match=message):
        Synthesizer(voice, engine="tensorrt")
    choice = Synthesizer(voice).engine
    assert choice.name == "cpu"
    assert re.search(message, choice.reason)
    assert (gpu.driver.memory, gpu.driver.contexts) == ({}, 0)


def test_missing_cuda_libraries_are_named(voice, monkeypatch):
    def fail(_):
        raise ImportError("libcudart.so.13: cannot open shared object file")

    monkeypatch.setattr("emg2speech_engines.tensorrt.libraries.import_module", fail)
    with pytest.raises(EngineError, match=r"libcudart\.so\.13.*pip install"):
        Synthesizer(voice, engine="tensorrt")


def test_a_later_nan_is_not_served_and_a_damaged_engine_is_not_loaded(gpu, voice, hello):
    with Synthesizer(voice) as synth:
        gpu.fault = lambda name, value: value * np.nan
        with pytest.raises(EngineError, match="NaN or infinity"):
            synth.synthesize(hello)
    (voice / "vocoder.sm89.128.engine").write_bytes(b"cut short")
    with pytest.raises(BundleError, match="SHA-256"):
        Synthesizer(voice, engine="tensorrt")


def test_cuda_binds_its_buffers_and_never_falls_back(gpu, small_bundle, hello, monkeypatch):
    real, bound, providers = onnxruntime.InferenceSession, {}, ["CPUExecutionProvider"]

    class Session(real):
        def __init__(self, path, options, wanted, **settings):
            assert (wanted[0][0], settings) == ("CUDAExecutionProvider", {"enable_fallback": False})
            super().__init__(path, options, ["CPUExecutionProvider"], **settings)

        def get_providers(self):
            return providers

    def bind_output(self, name, device, bind=onnxruntime.IOBinding.bind_output):
        bound[name] = device
        bind(self, name)

    emg = np.resize(hello, (8000, 8))
    expected = Synthesizer(small_bundle, engine="cpu").synthesize(emg)
    with pytest.raises(EngineError, match="no CUDA provider"):
        Synthesizer(small_bundle, engine="cuda")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime.IOBinding, "bind_output", bind_output)
    with pytest.raises(EngineError, match="cannot load CUDA or cuDNN"):
        Synthesizer(small_bundle, engine="cuda")
    providers.insert(0, "CUDAExecutionProvider")
    synth = Synthesizer(small_bundle)
    assert synth.engine.name == "cuda"
    assert snr_db(synth.synthesize(emg).samples, expected.samples) > 60
    assert bound == {"output": "cpu", "next_state": "cuda"}


@no_gpu
@pytest.mark.parametrize(("engine", "cause"), [("cuda", "no CUDA provider"), ("tensorrt", "no NVIDIA driver")])
def test_without_a_gpu_a_named_engine_fails_in_one_line(engine, cause, tmp_path):
    fails(cli.main, "synth", HELLO, "-o", tmp_path / "out.wav", "--engine", engine, saying=cause)
    assert "engine cpu" in succeeds(cli.main, "synth", HELLO, "-o", tmp_path / "out.wav").stderr


@no_gpu
def test_doctor(small_bundle, tmp_path, monkeypatch):
    monkeypatch.setattr(doctor, "_version", lambda package: "1.0")
    text = succeeds(cli.main, "doctor", shutil.copytree(small_bundle, tmp_path / "patient-name")).stdout
    for line in (
        "gpu: there is no NVIDIA driver",
        "overwrite each other",
        "engine cuda: does not work",
        "engine cpu: works",
    ):
        assert line in text
    assert "patient-name" not in text


def test_doctor_checks_a_gpu_engine_afresh(gpu, voice):
    assert doctor.try_engine("tensorrt", str(voice)).startswith("works")
    gpu.fault = lambda name, value: value + 1
    assert "fails the bundle's check" in doctor.try_engine("tensorrt", str(voice))
