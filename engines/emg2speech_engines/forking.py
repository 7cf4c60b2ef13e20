"""A forked child has none of its parent's threads, so whatever owns some must be renewed or refused there."""

import ctypes
import os
import weakref
from typing import Protocol


class OwnsThreads(Protocol):
    def after_fork(self) -> None:
        """Called in the child."""


_owners: weakref.WeakSet[OwnsThreads] = weakref.WeakSet()


def watch(owner: OwnsThreads) -> None:
    _owners.add(owner)


def abandon(native: object) -> None:
    """Never destroy it, not even at exit, since that would wait for its threads for ever."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(native))


def _tell_owners() -> None:
    for owner in list(_owners):
        owner.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_tell_owners)
