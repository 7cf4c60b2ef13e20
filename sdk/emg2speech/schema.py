"""The base of everything that is stored as JSON or TOML."""

from typing import Annotated

import msgspec

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e12)]
Count = Annotated[int, msgspec.Meta(ge=1, le=1_000_000)]
Index = Annotated[int, msgspec.Meta(ge=0, le=1_000_000)]


class Schema(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A frozen value whose types are checked on reading. A misspelt key is an error, not a default."""
