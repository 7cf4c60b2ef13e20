import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from emg2speech import Recording, Synthesizer, cli
from emg2speech.cli.live.playback import Playback
from emg2speech.cli.live.rest import RestDetector
from emg2speech.cli.live.session import Session
from emg2speech.cli.live.sinks import Sink
from emg2speech_training.simulator import articulators, muscles
from tests.support import EARLIER_OUTPUT, HELLO, ROOT, fails, succeeds

COMMAND = [Path(sys.executable).with_name("emg2speech"), "live"]
LOOPBACK_ONLY = """
[ports]
IPv6 = disable
[multicast]
ResolveScope = machine
Interfaces = {127.0.0.1}
ListenAddress = 127.0.0.1
[lab]
SessionID = tests
"""
OUTLET = """
import sys, time, numpy, pylsl
info = pylsl.StreamInfo("face", "EMG", 8, 1000, "double64", "serial-1")
info.set_channel_units("millivolts")
outlet = pylsl.StreamOutlet(info)
sys.stdin.readline()
for index, chunk in enumerate(numpy.array_split(numpy.load(sys.argv[1]) / 1000, 100)):
    outlet.push_chunk(chunk)
    time.sleep(1.0 if index == 50 else 0.005)
print("sent", flush=True)
sys.stdin.readline()
"""


def assert_equals_offline(path, demo):
    np.testing.assert_allclose(soundfile.read(path)[0], demo.synthesize(HELLO).samples, atol=1e-3)


def rest_speech_rest():
    """Two seconds of each, twice over, with continuous hum and offsets. Each burst starts 50 ms early."""
    positions = np.zeros((10_000, len(articulators.NAMES)))
    positions[:, :3] = (np.arange(10_000) // 2000 % 2 * np.abs(np.sin(np.arange(10_000) / 60)))[:, None]
    return muscles.record(np.roll(positions, 50, axis=0), np.random.default_rng(0))


def run_session(synth, chunks, *, gate=False, keys=lambda: ""):
    pieces = []
    remaining = iter(chunks)
    source = SimpleNamespace(about=Recording(np.empty(0)), read=lambda: next(remaining, None))
    session = Session(synth, source, synth._pipeline.feed(source.about), gate=gate)
    session.run(Sink(pieces.append), stopped=lambda: False, keys=keys, show=str)
    return session, pieces


def test_a_file_is_replayed_in_real_time(demo, tmp_path, hello):
    started = time.monotonic()
    succeeds(cli.main, "live", HELLO, "-o", tmp_path / "out.wav")
    assert time.monotonic() - started >= len(hello) / 1000
    assert_equals_offline(tmp_path / "out.wav", demo)


def test_raw_samples_pass_from_pipe_to_pipe(demo, hello):
    options = ["-", "-o", "-", "--model", "demo", "--sample-format", "int16", "--no-gate"]
    out = subprocess.run(
        [*COMMAND, *options], input=hello.astype("<i2").tobytes() + b"\0", capture_output=True, check=True
    )
    np.testing.assert_allclose(np.frombuffer(out.stdout, "<i2") / 32767, demo.synthesize(hello).samples, atol=1e-3)


def test_an_lsl_outlet_that_stalls_and_then_ctrl_c_give_the_offline_wav(demo, tmp_path, monkeypatch):
    (tmp_path / "lsl.cfg").write_text(LOOPBACK_ONLY)
    monkeypatch.setenv("LSLAPICFG", str(tmp_path / "lsl.cfg"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, "-c", OUTLET, HELLO], **pipes) as outlet,
        subprocess.Popen([*COMMAND, "lsl:face", "--model", "demo", "-o", tmp_path / "out.wav"], **pipes) as live,
    ):
        assert any("Listening" in line for line in live.stderr)
        print(file=outlet.stdin, flush=True)
        assert outlet.stdout.readline() == "sent\n"
        size = 2 * len(demo.synthesize(HELLO).samples)
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline and sum(f.stat().st_size for f in tmp_path.glob("*.wav")) < size:
            time.sleep(0.05)
        live.send_signal(signal.SIGINT)
        assert live.wait(30) == 0
    assert_equals_offline(tmp_path / "out.wav", demo)


def test_the_terminal_shows_status_and_takes_the_mute_key(tmp_path):
    pty = pytest.importorskip("pty")
    arguments = [str(part) for part in (*COMMAND, ROOT / "examples/thanks.npy", "-o", tmp_path / "out.wav")]
    master, terminal = pty.openpty()
    attach = f"import os, sys; os.login_tty({terminal}); os.execv(sys.argv[1], sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", attach, *arguments], pass_fds=[terminal]) as live:
        os.close(terminal)
        screen = b""
        for text, key in ((b"underruns 0", b"m"), (b"MUTED", b"\x03"), (b"Stopped", b"")):
            while text not in screen:
                screen += os.read(master, 4096)
            os.write(master, key)
    assert live.returncode == 0
    assert b"delay" in screen
    assert soundfile.info(tmp_path / "out.wav").frames > 0


def test_the_speakers_get_all_of_a_phrase(small_bundle, tmp_path, monkeypatch):
    played = []

    class OutputStream(threading.Thread):
        latency = 0.01
        active = True

        def __init__(self, *, callback, blocksize, **_):
            super().__init__()
            self._callback = callback
            self._size = blocksize

        def run(self):
            while self.active:
                block = np.empty((self._size, 1), np.float32)
                self._callback(block, self._size, None, None)
                played.append(block)
                time.sleep(0.001)

        def __enter__(self):
            self.start()

        def __exit__(self, *_):
            self.active = False
            self.join()

    monkeypatch.setitem(sys.modules, "sounddevice", SimpleNamespace(OutputStream=OutputStream, PortAudioError=OSError))
    phrase = rest_speech_rest()[1700:2700]
    np.save(tmp_path / "phrase.npy", phrase)
    assert "a phrase at a time" in succeeds(cli.main, "live", tmp_path / "phrase.npy", "--model", small_bundle).stderr
    heard = np.trim_zeros(np.concatenate(played).ravel())
    np.testing.assert_allclose(heard, Synthesizer(small_bundle).synthesize(phrase).samples, atol=1e-5)


def test_rest_is_silent_and_speech_is_untouched(demo):
    emg = rest_speech_rest()
    spoken = np.concatenate(run_session(demo, np.split(emg, 500), gate=True)[1])
    expected = demo.synthesize(emg).samples
    seconds = np.arange(len(spoken)) / 22050 % 4
    assert not spoken[(seconds > 0.7) & (seconds < 1.9)].any()
    np.testing.assert_allclose(spoken[seconds > 2.05], expected[seconds > 2.05], atol=1e-3)


def test_phrases_are_cut_where_the_muscles_rest(small_bundle):
    _, pieces = run_session(Synthesizer(small_bundle), np.split(rest_speech_rest(), 50))
    assert [len(piece) / 22050 for piece in pieces if len(piece)] == pytest.approx([3.0, 3.0], abs=0.25)


def test_real_speech_is_not_taken_for_rest(data):
    for number in range(1, 21):
        emg = np.load(data / f"emg-uka/002-101/{number:04}.npy").astype(float)
        detector = RestDetector(6, 600, 60)
        heard = []
        for chunk in np.array_split(emg, 50):
            detector.push(chunk)
            heard.append(detector.speaking)
        assert np.mean(heard[15:]) > 0.9


def test_mute_and_lost_samples(demo, hello):
    emg = hello[:1800].astype(float)
    presses = iter(["", "m", "", "xM"])
    emg[:3] = np.nan
    emg[1000:1010, 2] = np.inf
    session, pieces = run_session(demo, np.split(emg, 18), keys=lambda: next(presses, ""))
    assert session.lost_samples == 13
    assert [bool(piece[200:].any()) for piece in pieces[:5]] == [True, False, False, True, True]
    assert np.isfinite(np.concatenate(pieces)).all()


@pytest.mark.parametrize("drift", [-0.002, 0, 0.002])
def test_drift_and_a_stall_do_not_let_the_delay_creep(drift):
    playback = Playback(steady=True)
    made = 0
    delays = []
    underruns = []
    for block in range(120 * 172):
        due = int(block * 128 * (1 + drift)) // 256 * 256
        if not 30 * 172 < block < 33 * 172:
            playback.write(np.ones(due - made, np.float32))
            made = due
        assert len(playback.read(128)) == 128
        delays.append(playback.seconds)
        underruns.append(playback.underruns)
    assert max(delays[36 * 172 :]) < 0.03
    assert underruns[-1] == underruns[40 * 172] > underruns[29 * 172]


def test_refusals_leave_an_old_file(tmp_path, hello):
    out = tmp_path / "out.wav"
    out.write_text(EARLIER_OUTPUT)
    np.save(tmp_path / "six.npy", hello[:, :6])
    np.save(tmp_path / "volts.npy", hello * 1e-6)
    fails(cli.main, "live", "-", "-o", out, saying="No model is chosen")
    fails(cli.main, "live", tmp_path / "six.npy", "--model", "demo", "-o", out, saying="6 channels")
    fails(cli.main, "live", HELLO, "--rate", 0, "-o", out, saying="sampled at 0 Hz")
    assert "another unit" in cli_error(tmp_path / "volts.npy", "--model", "demo", "-o", out)
    assert out.read_text() == EARLIER_OUTPUT


def cli_error(*arguments):
    child = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, check=False)
    assert child.returncode == 1
    return child.stderr.splitlines()[-1]
