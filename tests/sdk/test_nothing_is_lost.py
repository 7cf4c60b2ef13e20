"""No command replaces a file that we did not write, and a session that ends badly keeps what it had."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

from emg2speech.cli import main
from tests.support import HELLO, fails, succeeds

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it uses POSIX signals and limits")
DISK_BYTES = 40_000
FULL_DISK = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({DISK_BYTES}, {DISK_BYTES}))"
LIVE = ["live", "-", "--model", "demo", "--sample-format", "int16", "-o"]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def day(hello):
    Path("day").mkdir()
    for name in ("0001", "0002"):
        np.save(f"day/{name}.npy", hello[:300])
    soundfile.write("day/0002.wav", np.full(1600, 0.5), 16000)
    soundfile.write("day/0002.flac", np.full(1600, 0.5), 16000)
    soundfile.write("day/emg.wav", hello[:300], 1000, "FLOAT")
    for ending in ("png", "pdf", "svg"):
        Path(f"day/electrodes.{ending}").write_text("where they were")


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def command(*arguments, first="pass", flags=()):
    return [sys.executable, "-B", *flags, "-c", f"{first}; from emg2speech.cli import main; main()", *arguments]


def assert_starts_the_speech(path, demo, *, seconds):
    found = soundfile.read(path)[0]
    assert len(found) >= seconds * 22050
    np.testing.assert_allclose(found, demo.synthesize(HELLO).samples[: len(found)], atol=1e-3)


@pytest.mark.usefixtures("day")
@pytest.mark.parametrize(
    "line",
    [
        "synth day/0001.npy day/0002.npy -o day",
        "synth day/0002.npy -o day --format flac",
        "synth day/0001.npy -o day/emg.wav",
        "synth day/0001.npy -o new.wav --plot day/electrodes.png",
        "inspect day/0001.npy --plot day/electrodes.pdf",
        "inspect day/0001.npy --plot day/electrodes.svg",
        "live day/0001.npy -o day/0002.wav",
    ],
)
def test_a_file_of_the_user_is_replaced_only_on_request_and_ours_freely(line):
    arguments = [*line.split(), "--model", "demo"]
    before = files()
    fails(main, *arguments, saying="--overwrite")
    assert files() == before
    succeeds(main, *arguments, "--overwrite")
    after = files()
    assert sum(after[path] != content for path, content in before.items()) == 1
    succeeds(main, *arguments)
    assert files().keys() == after.keys()


@pytest.mark.usefixtures("day")
@pytest.mark.parametrize("name", ["synth", "live"])
def test_not_even_on_request_is_a_recording_its_own_output(name):
    before = files()
    arguments = ["day/emg.wav", "-o", "day/../day/emg.wav", "--model", "demo", "--overwrite"]
    fails(main, name, *arguments, saying="one of the recordings")
    assert files() == before


def test_an_empty_file_and_what_the_api_saved_may_be_replaced(demo, hello):
    Path("empty.wav").touch()
    demo.synthesize(hello[:100]).save("saved.flac")
    for name in ("empty.wav", "saved.flac"):
        succeeds(main, "synth", HELLO, "-o", name)
        assert_starts_the_speech(name, demo, seconds=2.9)


@posix_only
@pytest.mark.parametrize("ending", ["wav", "flac"])
@pytest.mark.parametrize("has_earlier", [False, True])
def test_a_full_disk_keeps_the_session_so_far_and_the_one_before(demo, hello, ending, has_earlier):
    if has_earlier:
        demo.synthesize(hello[:500]).save(f"talk.{ending}")
    before = files()
    samples = hello.astype("<i2").tobytes()
    live = subprocess.run(
        command(*LIVE, f"talk.{ending}", first=FULL_DISK), input=samples, capture_output=True, check=False
    )
    assert live.returncode == 1
    (kept,) = files().keys() - before.keys()
    assert before.items() <= files().items()
    assert f"is in {kept}.\nError: Cannot write talk.{ending}." in live.stderr.decode()
    assert_starts_the_speech(kept, demo, seconds=0.8 * DISK_BYTES / 2 / 22050)


@posix_only
@pytest.mark.parametrize(("name", "status"), [("SIGHUP", 0), ("SIGKILL", -9)])
def test_a_signal_keeps_the_session(demo, hello, name, status):
    with subprocess.Popen(command(*LIVE, "talk.wav"), stdin=subprocess.PIPE) as live:
        live.stdin.write(hello.astype("<i2").tobytes())
        live.stdin.flush()
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline and sum(map(len, files().values())) < 2 * 2.9 * 22050:
            time.sleep(0.05)
        live.send_signal(getattr(signal, name))
        assert live.wait(30) == status
    assert_starts_the_speech("talk.wav", demo, seconds=2.8)


@posix_only
def test_closing_the_terminal_finishes_the_file(demo):
    import pty

    shutil.copy(HELLO, "hello.npy")
    master, terminal = pty.openpty()
    arguments = command(
        "live", "hello.npy", "--model", "demo", "-o", "talk.flac", first=f"import os; os.login_tty({terminal})"
    )
    with subprocess.Popen(arguments, pass_fds=[terminal]) as live:
        os.close(terminal)
        screen = b""
        while screen.count(b"underruns") < 8:
            screen += os.read(master, 4096)
        os.close(master)
        assert live.wait(30) == 0
    assert_starts_the_speech("talk.flac", demo, seconds=0.5)


@posix_only
@pytest.mark.parametrize("flags", [[], ["-u"]], ids=["buffered", "unbuffered"])
def test_a_short_write_to_standard_output_is_a_failure(flags):
    with Path("out.wav").open("wb") as out:
        arguments = command("synth", HELLO, "-o", "-", first=FULL_DISK, flags=flags)
        synth = subprocess.run(arguments, stdout=out, stderr=subprocess.PIPE, text=True, check=False)
    assert synth.returncode == 1
    assert synth.stderr.startswith("Error: Cannot write to standard output")
