import pytest

from emg2speech_training.cli import main
from tests.support import succeeds

SENTENCES = "Pass the salt, please.\n\n=We are home. Are you?\n"


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    (folder / "text.txt").write_text(SENTENCES, encoding="utf-8-sig")
    succeeds(main, "simulate", "--text", folder / "text.txt", "--random-sentences", 4, "-o", folder / "corpus")
    return folder / "corpus"
