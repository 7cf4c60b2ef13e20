"""Optional packages: whether one is installed, and how to tell a user to install it."""


def installed_version(distribution: str) -> str | None:
    from importlib import metadata  # It takes 10 ms to import, and a run on the CPU never asks.

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def install_command(extra: str, *, first: str | None = None) -> str:
    """`first` is a command that must come before."""
    command = f'pip install ".[{extra}]"'
    if first:
        command = f"{first} && {command}"
    return f"in the emg2speech checkout, run: {command}"


def missing_extra(subject: str, error: ImportError, extra: str) -> str:
    return f"{subject} needs {error.name}: {install_command(extra)}"
