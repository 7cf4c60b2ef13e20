"""The base of everything that is stored as JSON or TOML."""

from typing import Annotated, Any, TypeVar

import msgspec

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e12)]
Count = Annotated[int, msgspec.Meta(ge=1, le=1_000_000)]
Index = Annotated[int, msgspec.Meta(ge=0, le=1_000_000)]
_Value = TypeVar("_Value")


class Schema(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A frozen value whose types are checked on reading. A misspelt key is an error, not a default."""


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base` with `changes`, table by table."""
    both = {key for key, value in changes.items() if isinstance(value, dict) and isinstance(base.get(key), dict)}
    return base | changes | {key: merged(base[key], changes[key]) for key in both}


def parsed(settings: dict[str, Any], kind: type[_Value]) -> _Value:
    """Also refuses unknown keys inside plain dataclasses, where msgspec would ignore them."""
    value = msgspec.convert(settings, kind)
    _refuse_unknown(settings, msgspec.to_builtins(value))
    return value


def _refuse_unknown(given: dict[str, Any], known: dict[str, Any]) -> None:
    for key, value in given.items():
        if key not in known:
            raise ValueError(f"Object contains unknown field `{key}`")
        if isinstance(value, dict):
            _refuse_unknown(value, known[key])
