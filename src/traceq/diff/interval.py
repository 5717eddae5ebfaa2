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
    before, after = [math.log(value) for value in base], [math.log(value) for value in new]
    base_error, new_error = variance(before) / len(before), variance(after) / len(after)  # both squared
    centre, half_width = fmean(after) - fmean(before), 0.0
    if error := base_error + new_error:
        freedom = error**2 / (base_error**2 / (len(before) - 1) + new_error**2 / (len(after) - 1))
        t = float(np.interp(1 / freedom, [1 / degrees for degrees in T_95], list(T_95.values())))
        half_width = t * math.sqrt(error)
    return round(math.exp(centre - half_width), DIGITS), round(math.exp(centre + half_width), DIGITS)


def position(interval: Interval, ratio: float) -> Position:
    low, high = interval
    if low > round(ratio, DIGITS):
        return "above"
    return "below" if high <= round(ratio, DIGITS) else "across"


def described(interval: Interval) -> str:
    return f"{interval[0] - 1:+.1%} to {interval[1] - 1:+.1%}"
