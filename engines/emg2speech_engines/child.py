"""Call a function in a process of its own.

Native libraries crash as well as fail, and after one faulty kernel CUDA refuses all further work in that process.
"""

import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from emg2speech_engines.graph import GraphError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_QUOTED_CHARACTERS = 300


def call(function: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
    """The function's result. Whatever it raises, and a crash, become a `GraphError` in the same words."""
    if getattr(sys, "frozen", False):  # `sys.executable` would start the application again.
        return function(*args, **kwargs)
    with tempfile.TemporaryDirectory() as scratch:
        answer = Path(scratch, "answer")
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__, answer],
            input=pickle.dumps((function, args, kwargs)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        if not answer.exists():
            raise GraphError(_crash(child.returncode, child.stdout.decode(errors="replace")))
        result: _Result | GraphError = pickle.loads(answer.read_bytes())
    if isinstance(result, GraphError):
        raise result
    return result


def _crash(status: int, output: str) -> str:
    cause = signal.strsignal(-status) if status < 0 else f"status {status}"
    last_words = " ".join(output.split())[-_QUOTED_CHARACTERS:]
    return f"it crashed ({cause}): {last_words}" if last_words else f"it crashed ({cause})"


def _answer() -> Any:
    try:
        function, args, kwargs = pickle.load(sys.stdin.buffer)
        return function(*args, **kwargs)
    except GraphError as error:
        return error
    except Exception as error:
        return GraphError(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(_answer()))
