import re
import subprocess
import sys

import pytest
import soundfile

from tests.sdk.test_live import LOOPBACK_ONLY
from tests.support import HELLO, ROOT


def output_of(name, *arguments):
    return subprocess.check_output([sys.executable, ROOT / "examples" / name, *arguments], text=True)


@pytest.mark.parametrize(
    ("name", "made", "said"),
    [
        ("speak.py", ["hello.wav", "thanks.wav", "water.wav"], r"hello\.npy: [1-9]\.\d s\nthanks.*\nwater.*\n"),
        ("stream.py", ["streamed.wav"], r"[1-9]\.\d s of speech, [1-9]\d ms behind the muscles\n"),
        ("own_model.py", ["my-voice"], r"[1-9]\.\d s of sound from .*my-voice\n"),
    ],
)
def test_example(name, made, said, tmp_path):
    assert re.fullmatch(said, output_of(name, tmp_path))
    assert sorted(path.name for path in tmp_path.iterdir()) == made


BOARD = """
import sys, time, numpy, pylsl
outlet = pylsl.StreamOutlet(pylsl.StreamInfo("obci_eeg1", "EXG", 16, 1000, "float32", "openbcigui"))
while True:
    outlet.push_chunk(numpy.tile(numpy.load(sys.argv[1]), 2).astype("float32"))
    time.sleep(0.2)
"""


def test_openbci(tmp_path, monkeypatch):
    (tmp_path / "lsl.cfg").write_text(LOOPBACK_ONLY)
    monkeypatch.setenv("LSLAPICFG", str(tmp_path / "lsl.cfg"))
    with subprocess.Popen([sys.executable, "-c", BOARD, HELLO]) as board:
        try:
            output_of("openbci.py", "demo", tmp_path / "out.wav", "1")
        finally:
            board.kill()
    assert soundfile.info(tmp_path / "out.wav").duration >= 1
