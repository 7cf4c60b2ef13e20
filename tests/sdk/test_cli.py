import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from emg2speech.cli import main
from tests.support import EARLIER_OUTPUT, HELLO, fails, run, succeeds


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["out.wav", "new/folder/OUT.FLAC"])
def test_one_file(name, demo):
    succeeds(main, "synth", HELLO, "-o", name)
    samples, rate_hz = soundfile.read(name)
    assert (rate_hz, soundfile.info(name).format) == (22050, name.split(".")[1].upper())
    np.testing.assert_allclose(samples, demo.synthesize(HELLO).samples, atol=1e-4)


def test_one_bad_file_neither_stops_the_rest_nor_hides(tmp_path, hello):
    for name, array in {"a": hello[:500], "b": hello[:, :3], "c": hello[:700].T}.items():
        np.save(name, array)
    result = run(main, "synth", "a.npy", "b.npy", "c.npy", "-o", "out", "--model", "demo", "--format", "flac")
    assert result.exit_code == 1
    assert "Error: b.npy has 3 channels" in result.stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.flac", "c.flac"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([HELLO, "-o", "out.mp3"], "must end in .wav or .flac"),
        ([HELLO, "-o", "out.wav", "--format", "flac"], "contradicts"),
        ([HELLO, "other.npy", "-o", "out.wav"], "need a folder"),
        ([HELLO, "day2/Hello.npy", "-o", "out"], "would both become"),
        ([HELLO, "-o", HELLO / "out.wav"], "Cannot write"),
        ([HELLO, "-o", "out.wav", "--engine", "abacus"], "no engine named"),
        ([HELLO, "-o", "out.wav", "--model", "nowhere"], "not a bundle"),
        (["missing.npy", "-o", "out.wav"], "No such file"),
    ],
)
def test_bad_arguments(tmp_path, arguments, message):
    fails(main, "synth", *arguments, saying=message)
    assert not list(tmp_path.iterdir())


def with_nan(x):
    x = x.astype(float)
    x[70, 2] = np.nan
    return x


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x[:, :6], "bad.npy has 6 channels, but demo was trained on 8"),
        (lambda x: x[:, 0], "has 1 channel,"),
        (with_nan, "sample 70 of channel 2"),
        (lambda x: x[:0], "is empty"),
        (lambda x: x[:1], "too short"),
        (lambda x: x[:25], "too short"),
        (lambda x: x[None], "(samples, channels)"),
        (lambda x: x * 1j, "real numbers"),
        (lambda x: x.astype(str), "real numbers"),
        (lambda x: x.astype(object), "not a whole .npy"),
        (lambda x: 0 * x, "flat"),
        (lambda x: x * 1e-6, "another unit"),
        (lambda x: HELLO.read_bytes()[:5000], "not a whole .npy"),
        (lambda x: b"", "not a whole .npy"),
        (lambda x: HELLO.read_bytes().replace(b"8), }         ", b"8000000000), }"), "not a whole .npy"),
    ],
)
def test_a_bad_recording_leaves_the_old_output(tmp_path, hello, spoil, message):
    content = spoil(hello)
    (tmp_path / "bad.npy").write_bytes(content) if isinstance(content, bytes) else np.save("bad.npy", content)
    (tmp_path / "out.wav").write_text(EARLIER_OUTPUT)
    fails(main, "synth", "bad.npy", "-o", "out.wav", "--model", "demo", saying=message)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.npy", "out.wav"]
    assert (tmp_path / "out.wav").read_text() == EARLIER_OUTPUT


def edit_manifest(old, new):
    def edit(bundle):
        text = (bundle / "manifest.json").read_text()
        assert old in text
        (bundle / "manifest.json").write_text(text.replace(old, new, 1))

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda b: (b / "vocoder.onnx").unlink(), "vocoder.onnx is missing"),
        (
            lambda b: (b / "encoder.weights").write_bytes((b / "encoder.weights").read_bytes()[::-1]),
            "SHA-256",
        ),
        (lambda b: (b / "manifest.json").write_text('{"format_version": 1'), "manifest.json cannot be read"),
        (edit_manifest('"format_version": ', '"format_version": 9'), "Upgrade emg2speech"),
        (edit_manifest('"encoder.onnx"', '"../encoder.onnx"'), "manifest.json cannot be read"),
        (edit_manifest('"encoder.onnx"', '"other.onnx"'), "other.onnx has no hash"),
        (edit_manifest('"cutoff_hz": 2.0', '"cutoff_hz": 900'), "below half the sample rate"),
    ],
)
def test_a_damaged_bundle(tmp_path, small_bundle, damage, message):
    damage(shutil.copytree(small_bundle, tmp_path / "voice"))
    fails(main, "synth", HELLO, "-o", "out.wav", "--model", "voice", saying=message)
    fails(main, "inspect", "voice", saying=message)
    fails(main, "use", "voice", saying=message)
    assert not (tmp_path / "out.wav").exists()


def test_the_order_in_which_a_model_is_chosen(small_bundle, hello, monkeypatch):
    def model_for(recording, *options):
        return succeeds(main, "synth", recording, "-o", "out.wav", *options).stderr.split("model ")[-1].strip(")\n")

    np.save("real.npy", hello[:300])
    fails(main, "synth", "real.npy", "-o", "out.wav", saying="--model demo")
    succeeds(main, "use", small_bundle)
    assert str(small_bundle) in succeeds(main, "use").stdout
    assert (model_for("real.npy"), model_for(HELLO)) == (str(small_bundle), "demo")
    succeeds(main, "use", "--forget")
    fails(main, "synth", "real.npy", "-o", "out.wav", saying="emg2speech use")
    monkeypatch.setenv("EMG2SPEECH_MODEL", str(small_bundle))
    assert (model_for(HELLO), model_for(HELLO, "--model", "demo")) == (str(small_bundle), "demo")


def test_the_sidecar_gives_the_unit_unless_an_option_does(tmp_path, hello, demo):
    np.save("volts.npy", hello * 1e-6)
    (tmp_path / "volts.json").write_text(json.dumps({"units": "V", "simulated": True, "operator": "someone"}))
    succeeds(main, "synth", "volts.npy", "-o", "out.wav")
    np.testing.assert_allclose(demo.spectrogram("volts.npy"), demo.spectrogram(hello), atol=1e-3)
    fails(main, "synth", "volts.npy", "-o", "out.wav", "--units", "uV", saying="another unit")
    (tmp_path / "volts.json").write_text('{"units": ')
    fails(main, "synth", "volts.npy", "-o", "out.wav", saying="sidecar")


def test_inspect(small_bundle):
    assert "trained on simulated data" in succeeds(main, "inspect", "demo").stdout
    text = succeeds(main, "inspect", small_bundle).stdout
    assert all(part in text for part in ("8 channels at 1000 Hz", "stateful", "windowed", "portable"))


def test_speaking_imports_nothing_heavy_and_turns_telemetry_off(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    program = f"""
import os, sys
from emg2speech.cli import main
assert "numpy" not in sys.modules and "onnxruntime" not in sys.modules
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
main(["synth", {str(HELLO)!r}, "-o", "out.wav"], standalone_mode=False)
"""
    check = "import atexit, sys; atexit.register(lambda: print({'torch', 'scipy', 'onnx'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", check + program], text=True) == "set()\n"


def test_transcribe_does_not_offer_the_demo_which_gives_no_text():
    fails(main, "transcribe", HELLO, saying="demo gives no text, so train a word model")


def test_the_list_of_commands_cuts_no_summary_short():
    commands = succeeds(main, "--help").stdout.partition("Commands:")[2]
    assert "inspect" in commands
    assert "..." not in commands
