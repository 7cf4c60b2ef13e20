"""`-` in place of a file."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from emg2speech.errors import OutputError, RecordingError
from emg2speech.recordings import InputOptions, Recording, check_bytes

PIPE = Path("-")
_NAME = "Standard input"
# A pipe has no name to tell its format by. Anything else is read as a text table.
_SIGNATURES = {
    b"\x93NUMPY": "npy",
    b"PK\x03": "npz",
    b"\x89HDF": "h5",
    b"MATLAB": "mat",
    b"XDF:": "xdf",
    b"RIFF": "wav",
}


def read_path(path: Path, options: InputOptions) -> Recording:
    if path != PIPE:
        return Recording.load(path, **options)
    with tempfile.TemporaryDirectory() as scratch:
        block = sys.stdin.buffer.read(1 << 20)
        ending = next((ending for signature, ending in _SIGNATURES.items() if block.startswith(signature)), "txt")
        copy = Path(scratch, f"input.{ending}")
        with copy.open("wb") as file:
            while block:
                check_bytes(file.tell() + len(block), _NAME)
                file.write(block)
                block = sys.stdin.buffer.read(1 << 20)
        try:
            return replace(Recording.load(copy, **options), name=_NAME)
        except RecordingError as error:
            raise RecordingError(str(error).replace(str(copy), _NAME)) from error


def refuse_terminal() -> None:
    if sys.stdout.isatty():
        raise OutputError("Standard output is a terminal. Pipe it into a player, or name a file.")


def write_to_pipe(content: bytes | memoryview) -> None:
    refuse_terminal()
    try:
        rest = memoryview(content)
        while rest:  # An unbuffered write may take only a part, and report the failure only at the next one.
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
    except OSError as error:
        raise OutputError(f"Cannot write to standard output: {error.strerror}.") from error
