"""Order statistics of sorted values. queries/macros.sql has the same for SQL."""

import math
from collections.abc import Sequence

VALUES_NEEDED = {"p90": 20, "p99": 100}  # before a percentile means anything


def percentile(ordered: Sequence[float], percent: float) -> float:
    """By nearest rank, so it is one of the values."""
    return ordered[max(0, math.ceil(len(ordered) * percent / 100) - 1)]


def median(ordered: Sequence[float]) -> float:
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
