"""Units of voltage, as files spell them."""

_PREFIXES = {"n": 1e-3, "nano": 1e-3, "u": 1.0, "μ": 1.0, "micro": 1.0, "m": 1e3, "milli": 1e3, "": 1e6}
_MICROVOLTS = {prefix + volt: scale for prefix, scale in _PREFIXES.items() for volt in ("v", "volt", "volts")}


def microvolts_in(unit: str | None) -> float | None:
    """None if it is not a voltage."""
    return _MICROVOLTS.get((unit or "").strip().casefold())
