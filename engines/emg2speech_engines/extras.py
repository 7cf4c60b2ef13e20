"""How every package of ours tells a user to install an extra."""


def install_command(extra: str, *, first: str | None = None) -> str:
    """`first` is a command that must come before."""
    command = f'pip install ".[{extra}]"'
    if first:
        command = f"{first} && {command}"
    return f"in the emg2speech checkout, run: {command}"


def missing_extra(subject: str, error: ImportError, extra: str) -> str:
    return f"{subject} needs {error.name}: {install_command(extra)}"
