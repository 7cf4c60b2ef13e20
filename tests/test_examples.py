import subprocess
import sys

import pytest

from tests.sdk.test_live import LOOPBACK_ONLY
from tests.support import ROOT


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


def test_openbci_bridge_on_a_synthetic_board(tmp_path, monkeypatch):
    pytest.importorskip("brainflow")
    (tmp_path / "lsl.cfg").write_text(LOOPBACK_ONLY)
    monkeypatch.setenv("LSLAPICFG", str(tmp_path / "lsl.cfg"))
    assert int(output_of("openbci_to_lsl.py", "SYNTHETIC_BOARD", "--seconds", "0.5").split()[1]) > 0
