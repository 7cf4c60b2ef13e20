"""A user whose GPU works ends with a checked engine, and hears which. The GPU is a stand-in."""

import re

import numpy as np
import pytest
import torch

from emg2speech import EngineError, Synthesizer
from emg2speech.bundles import Bundle
from emg2speech.cli import diagnosis as doctor
from emg2speech.tolerances import compare
from emg2speech_export import cli as export
from emg2speech_export.bundling.assembly import write_bundle
from tests.gpu_stand_in import machine
from tests.support import fails, run, small_checkpoint, succeeds

BOTH = machine.FULL | machine.RTX
OUT_OF_MEMORY = {"tensorrt": "Error Code 2: OutOfMemory (Requested size was 9 GB)"}


@pytest.fixture(scope="module")
def encoder_only(tmp_path_factory):
    out = tmp_path_factory.mktemp("ladder") / "encoder"
    write_bundle(small_checkpoint(layers=1), None, out)
    return out


@pytest.fixture
def voice(tmp_path):
    return tmp_path / "voice"


def exported(source, voice, *options):
    return succeeds(export.main, source, "-o", voice, "--target", "rtx4090", *options).stderr


def rung_of(voice, stage=0):
    (build,) = {engine.build for engine in Bundle.open(voice).manifest.stages[stage].engines}
    return build.library, build.precision, build.plugins


def assert_speaks_on_the_gpu(voice, emg):
    with Synthesizer(voice) as synth:
        assert synth.engine.name == "tensorrt"
        expected = Synthesizer(voice, engine="cpu").spectrogram(emg)
        assert compare(synth.spectrogram(emg), expected, output="mel", full_precision=False)
        return synth.engine.reason


def wrong_in_fp16(engine, name, value):
    return value + engine["half"]


def test_plugins_come_first_and_the_check_runs_there_and_then(gpu, small_bundle, voice, hello):
    gpu.change(packages=BOTH)
    log = exported(small_bundle, voice)
    assert "The encoder ends on tensorrt 11.4, sm_89, fp16, with plugins; checked on Stand-in: mean" in log
    assert "The vocoder ends on tensorrt 11.4, sm_89, fp16; checked on Stand-in" in log

    scan, attention, _ = machine.facts_of(voice / "encoder.single-pass.sm89.linux-x86_64.engine")["launches"]
    lengths = [[64], [96], [144], [224], [320], [448], [576], [768]]
    assert scan == {"kernel": "selective_scan", "precision": "fp32", "grids": [[4, 1, 1]] * 8, "scalars": lengths}
    grids = [[frames // 16, 8, 1] for (frames,) in lengths]
    assert attention == {"kernel": "windowed_attention", "precision": "fp16", "grids": grids, "scalars": lengths}

    gpu.driver.graph_launches = 0
    Synthesizer(voice).close()
    assert gpu.driver.graph_launches == 0, "export's verdict serves the first load"
    assert "with plugins" in assert_speaks_on_the_gpu(voice, hello)


@pytest.mark.parametrize(
    ("change", "rung", "words"),
    [
        ({"rejects_plugins": True}, ("tensorrt", "fp16", False), "with plugins: In node 7 .* Plugin not found"),
        (
            {"build_errors": OUT_OF_MEMORY, "missing_modules": ["triton"]},
            ("tensorrt-rtx", "fp16", False),
            r"(?s)need Triton .*pip install.*fp32: Error Code 2: OutOfMemory \(Requested size was 9 GB\)",
        ),
        (
            {"platform": "win-amd64", "missing_modules": ["triton"]},
            ("tensorrt", "fp16", False),
            "Triton, which is published only for Linux",
        ),
        (
            {"fault": wrong_in_fp16, "packages": machine.RTX},
            ("tensorrt-rtx", "fp32", False),
            "fp16: the encoder fails the bundle's check, with mean log-mel error 1 ",
        ),
        (
            {"fault": machine.faulting_plugins, "has_real_children": True},
            ("tensorrt", "fp16", False),
            "with plugins: .*CUDA_ERROR_ILLEGAL_ADDRESS",
        ),
        (
            {"driver_version": 12080, "packages": machine.FULL | {"tensorrt-rtx-cu12": "1.7"}},
            ("tensorrt-rtx", "fp16", False),
            "tensorrt 11.4 needs CUDA 13, but the driver is for CUDA 12.8",
        ),
    ],
)
def test_export_moves_down_and_says_why(gpu, encoder_only, voice, hello, change, rung, words):
    gpu.change(**{"packages": BOTH} | change)
    assert re.search(words, exported(encoder_only, voice))
    assert rung_of(voice) == rung
    assert_speaks_on_the_gpu(voice, hello)


def test_a_plugin_that_cannot_compile_says_so(gpu, encoder_only, voice, monkeypatch):
    gpu.change(packages=machine.FULL)
    monkeypatch.setenv("TRITON_CACHE_DIR", "/dev/null/cache")
    assert "Triton cannot compile a plugin" in exported(encoder_only, voice, "--precision", "fp16")
    assert rung_of(voice) == ("tensorrt", "fp16", False)


@pytest.mark.parametrize("capability", [89, None])
def test_a_model_that_overflows_fp16_gets_fp32_with_or_without_the_gpu(gpu, voice, tmp_path, capability):
    checkpoint = small_checkpoint(layers=1)
    with torch.no_grad():
        mlp = checkpoint.encoder.layers[0]["mlp"].block
        mlp.up.weight *= 1e5
        mlp.down.weight /= 1e5
    write_bundle(checkpoint, None, tmp_path / "loud")
    gpu.change(capability=capability)
    assert "fails the bundle's check, with mean log-mel error nan" in exported(tmp_path / "loud", voice)
    assert rung_of(voice) == ("tensorrt-rtx", "fp32", False)


@pytest.mark.parametrize(
    ("option", "change"),
    [
        (["--builder", "tensorrt"], {"rejects_plugins": True}),
        (["--no-plugins"], {"build_errors": OUT_OF_MEMORY}),
        (["--precision", "fp16"], {"fault": wrong_in_fp16, "packages": machine.RTX}),
    ],
)
def test_an_explicit_choice_never_falls_back(gpu, encoder_only, voice, option, change):
    gpu.change(**{"packages": BOTH} | change)
    result = run(export.main, encoder_only, "-o", voice, "--target", "rtx4090", *option)
    assert result.exit_code == 1
    assert f"Export without {option[0]} to let it try other ways" in result.stderr
    assert [path.name for path in voice.parent.iterdir()] == ["cache"]


@pytest.mark.parametrize(
    "change",
    [{"capability": 86}, {"packages": {"tensorrt-rtx-cu13": "1.8"}}, {"platform": "win-amd64"}],
)
def test_engines_for_another_machine_are_rebuilt_once_as_they_were_asked_for(
    gpu, encoder_only, voice, hello, change, caplog
):
    exported(encoder_only, voice, "--precision", "fp32")
    gpu.change(**change)
    gpu.built.clear()
    for _ in range(2):
        assert_speaks_on_the_gpu(voice, hello)
    assert [job.build.precision for job in gpu.built] == ["fp32", "fp32"]
    assert "the bundle's engines are for tensorrt-rtx 1.7, sm_89, fp32, on linux-x86_64" in caplog.text


def test_a_bundle_keeps_an_engine_for_each_platform(gpu, encoder_only, voice):
    exported(encoder_only, voice)
    gpu.change(platform="win-amd64")
    for _ in range(2):
        exported(voice, voice)
    assert sorted(path.name.split(".")[-2] for path in voice.glob("*.engine")) == [
        *["linux-x86_64"] * 2,
        *["win-amd64"] * 2,
    ]
    assert len(gpu.built) == 4


def test_an_engine_built_elsewhere_that_fails_here_goes_down_the_same_ladder(gpu, encoder_only, voice, hello, caplog):
    gpu.change(capability=None)
    assert "its graph was checked on the CPU" in exported(encoder_only, voice)
    gpu.change(capability=89, fault=wrong_in_fp16)
    assert "encoder: tensorrt-rtx 1.7, sm_89, fp32" in assert_speaks_on_the_gpu(voice, hello)
    assert "the bundle's engine failed (the encoder fails the bundle's check" in caplog.text
    gpu.loaded.clear()
    Synthesizer(voice).close()
    assert [facts["half"] for facts in gpu.loaded] == [False, False]

    # A later load goes by what doctor finds.
    gpu.change(fault=machine.no_fault)
    assert doctor.try_engine("tensorrt", str(voice)).startswith("works")
    assert "encoder: tensorrt-rtx 1.7, sm_89, fp16" in assert_speaks_on_the_gpu(voice, hello)


def test_a_failure_is_not_for_ever_and_a_garbled_cache_is_no_failure(gpu, encoder_only, hello, tmp_path):
    gpu.change(load_error="out of memory")
    with pytest.raises(EngineError, match="out of memory"):
        Synthesizer(encoder_only, engine="tensorrt")
    gpu.change(load_error=None, fault=lambda engine, name, value: value * np.nan)
    with pytest.raises(EngineError, match="fails the bundle's check"):
        Synthesizer(encoder_only, engine="tensorrt")
    gpu.change(fault=machine.no_fault)
    for pattern in ("nothing", "*.verdict", "*.engine"):
        for path in (tmp_path / "cache").glob(pattern):
            path.write_bytes(b"\xff\x00")
        with Synthesizer(encoder_only, engine="tensorrt") as synth:
            assert "fp16" in synth.engine.reason


def test_a_rebuilt_engine_does_not_inherit_a_pass(gpu, encoder_only, tmp_path, monkeypatch):
    Synthesizer(encoder_only, engine="tensorrt").close()
    for path in (tmp_path / "cache").glob("*.engine"):
        path.unlink()
    # TensorRT times its tactics, so two builds differ.
    build = machine.Builder.build_serialized_network
    monkeypatch.setattr(machine.Builder, "build_serialized_network", lambda *given: b" " + build(*given))
    gpu.change(fault=lambda engine, name, value: value + 1)
    with pytest.raises(EngineError, match="fails the bundle's check"):
        Synthesizer(encoder_only, engine="tensorrt")


def test_what_doctor_finds_broken_is_not_served(gpu, encoder_only, voice):
    exported(encoder_only, voice)
    gpu.change(fault=lambda engine, name, value: value + 1)
    assert "fails the bundle's check" in doctor.try_engine("tensorrt", str(voice))
    assert Synthesizer(voice).engine.name == "cpu"


def test_a_cuda_12_driver_gets_remedies_that_help(gpu, encoder_only, voice, hello):
    exported(encoder_only, voice)
    gpu.change(driver_version=12040)
    remedy = r'R580 or later, or .* pip uninstall -y tensorrt-rtx .* && pip install "\.\[tensorrt-rtx-cu12\]"'
    report = "\n".join(doctor.report(str(voice)))
    assert re.search(f"engine tensorrt: does not work: .*{remedy}", report)
    assert '"onnxruntime-gpu[cuda,cudnn]<1.27"' in report
    fails(export.main, voice, "--target", "rtx4090", saying='pip install ".[tensorrt-cu12]"')

    gpu.change(packages={"tensorrt-rtx-cu12": "1.7"})
    assert_speaks_on_the_gpu(voice, hello)
    gpu.change(driver_version=11080)
    with pytest.raises(EngineError, match=r"is for CUDA 11\.8\. Update the NVIDIA driver to R525 or later\."):
        Synthesizer(voice, engine="tensorrt")
