"""Phrases that findings share."""

import math

from traceq.common.units import duration


def counted(count: int, one: str, many: str = "") -> str:
    """As units.counted, without the thousands separator."""
    if count == 1:
        return f"1 {one}"
    return f"{count} {many or one + 's'}"


def percent(part: int, whole: int) -> str:
    return f"{math.floor(100 * part / whole + 0.5)}%"  # a half rounds up


def quoted(line: int, text: str) -> str:
    return f"line {line}: {text}"


def with_time(text: str, ns: int | None, joint: str = ", ") -> str:
    """As in "4 copies, 12.0 µs". The text alone where the files show no times."""
    return text if ns is None else f"{text}{joint}{duration(ns)}"
