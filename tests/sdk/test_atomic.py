import errno
import os

import pytest

from emg2speech import OutputError
from emg2speech.storage import replacing


def test_a_full_disk_leaves_the_old_file(tmp_path):
    def write():
        with replacing(tmp_path / "out") as draft:
            draft.write_text("half")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (tmp_path / "out").write_text("old")
    with pytest.raises(OutputError, match="No space left"):
        write()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    with replacing(tmp_path / "link") as draft:
        draft.write_text("new")
    assert (tmp_path / "link").is_symlink()
    assert ((tmp_path / "real").read_text(), (tmp_path / "real").stat().st_mode & 0o777) == ("new", 0o600)


def test_only_drafts_that_were_left_long_ago_are_swept(tmp_path):
    for name in ("killed00/new", "running0/new", "swapping/old", "notes/new"):
        path = tmp_path / f".emg2speech-{name}"
        path.parent.mkdir()
        path.touch()
        os.utime(path.parent, (0, 0))
        if name != "running0/new":
            os.utime(path, (0, 0))
    with replacing(tmp_path / "out") as draft:
        draft.touch()
    assert sorted(path.name[12:] for path in tmp_path.glob(".*")) == ["notes", "running0", "swapping"]
