import subprocess
import sys

import pytest
import soundfile

from tests.sdk.test_live import LOOPBACK_ONLY
from tests.support import HELLO, ROOT


def output_of(name, *arguments):
    return subprocess.check_output([sys.executable, ROOT / "examples" / name, *arguments], text=True)


@pytest.mark.parametrize(
    ("name", "made"),
    [
        ("speak.py", ["hello.wav", "thanks.wav", "water.wav"]),
        ("stream.py", ["streamed.wav"]),
        ("own_model.py", ["my-voice"]),
    ],
)
def test_example(name, made, tmp_path):
    assert " s" in output_of(name, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == made


BOARD = """
import sys, time, numpy, pylsl
outlet = pylsl.StreamOutlet(pylsl.StreamInfo("obci_eeg1", "EXG", 16, 1000, "float32", "openbcigui"))
while True:
    outlet.push_chunk(numpy.tile(numpy.load(sys.argv[1]), 2).astype("float32"))
    time.sleep(0.2)
"""


def test_openbci(tmp_path, monkeypatch):
    pytest.importorskip("pylsl")
    (tmp_path / "lsl.cfg").write_text(LOOPBACK_ONLY)
    monkeypatch.setenv("LSLAPICFG", str(tmp_path / "lsl.cfg"))
    with subprocess.Popen([sys.executable, "-c", BOARD, HELLO]) as board:
        try:
            output_of("openbci.py", "demo", tmp_path / "out.wav", "1")
        finally:
            board.kill()
    assert soundfile.info(tmp_path / "out.wav").duration >= 1
