"""The evidence of reruns. Its unit is a run's median, never an inference: inferences of one run are not independent."""

import math
from collections.abc import Sequence
from statistics import fmean, variance
from typing import Literal

import numpy as np

MIN_RUNS = 3  # on each side
# Student's t at 95%, for a two-sided interval of 90%, by degrees of freedom. It is nearly linear in their inverse.
T_95 = {
    math.inf: 1.645, 30: 1.697, 15: 1.753, 10: 1.812, 8: 1.860, 6: 1.943, 5: 2.015, 4: 2.132, 3: 2.353, 2.5: 2.558,
    2: 2.920,
}  # fmt: skip
DIGITS = 6

Interval = tuple[float, float]
Position = Literal["above", "below", "across"]


def of_ratio(base: Sequence[float], new: Sequence[float]) -> Interval | None:
    """Welch's 90% interval of new over base, from their logarithms. None with too few runs, or a figure of zero."""
    if min(len(base), len(new)) < MIN_RUNS or min(*base, *new) <= 0:
        return None
    sides = [[math.log(value) for value in side] for side in (base, new)]
    errors = [variance(side) / len(side) for side in sides]
    centre, half_width = fmean(sides[1]) - fmean(sides[0]), 0.0
    if sum(errors):
        freedom = sum(errors) ** 2 / sum(error**2 / (len(side) - 1) for error, side in zip(errors, sides, strict=True))
        t = float(np.interp(1 / freedom, [1 / degrees for degrees in T_95], list(T_95.values())))
        half_width = t * math.sqrt(sum(errors))
    return round(math.exp(centre - half_width), DIGITS), round(math.exp(centre + half_width), DIGITS)


def position(interval: Interval, ratio: float) -> Position:
    low, high = interval
    if low > round(ratio, DIGITS):
        return "above"
    return "below" if high <= round(ratio, DIGITS) else "across"


def described(interval: Interval) -> str:
    return f"{interval[0] - 1:+.1%} to {interval[1] - 1:+.1%}"
