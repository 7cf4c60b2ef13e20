"""Whole-number arithmetic that Python lacks."""


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def round_up(value: int, multiple: int) -> int:
    return multiple * ceil_div(value, multiple)
