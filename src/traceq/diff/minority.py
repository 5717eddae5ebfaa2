"""A slowdown of some inferences, which a median does not show.

Each new inference is held against the mean of its like in the base. With 7 inferences of 100 µs and 3 of 200, against
a base of 100: three tenths are slower, and the mean goes from an expected 100 to 130, while the median stays.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from traceq.diff.like import LikeForLike
from traceq.records.engine import EngineRecord
from traceq.records.samples import Samples

MIN_SHARE = 0.1  # of the inferences


class Times(NamedTuple):
    """A figure within one variant."""

    mean: float
    values: Sequence[float]  # of each inference, or of evenly spaced ones


@dataclass(frozen=True)
class Totals:
    """Some of the new run's inferences: what they took in all, and what their like in the base would have."""

    inferences: float = 0
    expected_ns: float = 0
    actual_ns: float = 0

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.inferences + other.inferences, self.expected_ns + other.expected_ns, self.actual_ns + other.actual_ns
        )

    @property
    def means(self) -> tuple[float, float]:
        return self.expected_ns / (self.inferences or 1), self.actual_ns / (self.inferences or 1)


@dataclass(frozen=True)
class Shift:
    """How a run's inferences moved against the base's."""

    judged: Totals
    slower: float  # how many of those took longer than is allowed
    unjudged: Totals  # these are held against the base's mean
    other_inputs: Totals  # unjudged too, and known to have larger or smaller inputs than any of the base's

    @property
    def whole(self) -> Totals:
        return self.judged + self.unjudged + self.other_inputs

    def share(self, *suspects: Totals) -> float:
        """Of the inferences that are slower, or among the suspects."""
        return round((self.slower + sum(part.inferences for part in suspects)) / (self.whole.inferences or 1), 6)


def busy_times(record: EngineRecord) -> list[Times]:
    whole_run = sum(step.timing.ns for step in record.steps)
    means = [sum(variant.own_ns) or whole_run for variant in record.variants]
    return [Times(mean, variant.busy_ns or (mean,)) for mean, variant in zip(means, record.variants, strict=True)]


def shift(like: LikeForLike, base: list[Times], new: list[Times], allowed: Callable[[float], float]) -> Shift:
    """`allowed` gives the most that an inference may take, from the mean of its like."""
    likes = defaultdict(list)
    for before, after in like.variants.pairs:
        likes[after].append(before)
    overall = _mean(like.base, base, range(len(base)))
    judged, unjudged, other_inputs, slower = Totals(), Totals(), Totals(), 0.0
    for place, (variant, times) in enumerate(zip(like.new.variants, new, strict=True)):
        count = variant.inferences
        expected = _mean(like.base, base, likes[place]) if place in likes else overall
        part = Totals(count, count * expected, count * times.mean)
        if place in likes:
            most = allowed(expected)
            judged += part
            slower += count * sum(value > most for value in times.values) / len(times.values)
        elif place in like.variants.other_inputs:
            other_inputs += part
        else:
            unjudged += part
    # The figure may be of some steps only, and takes its usual share of a gap.
    places = range(len(new))
    share = _mean(like.new, new, places) / (_mean(like.new, busy_times(like.new), places) or 1)
    for gap in like.new.scope.gaps:
        unjudged += Totals(gap.inferences, gap.inferences * overall, gap.ns * share)
    return Shift(judged, slower, unjudged, other_inputs)


def has_steady_spans(like: LikeForLike) -> bool:
    """The profiler scatters a launch-bound engine's spans, and several variants have several spans."""
    return not (like.has_several or like.base.engine.launch_bound or like.new.engine.launch_bound)


def span_shift(like: LikeForLike, allowed: Callable[[float], float]) -> Shift | None:
    """The same for spans, which are all that a graph traced whole shows."""
    before, after, samples = like.base.engine.span_ns, like.new.engine.span_ns, like.new.samples
    if not (before and before.mean and after and after.mean and after.n):
        return None
    most = allowed(before.mean)
    if isinstance(samples, Samples):
        slower = float((samples.tables.inferences["span_ns"][samples.inferences("in_statistics")] > most).sum())
    elif after.p90 and after.p90 > most:  # a baseline shows no more than that
        slower = after.n * MIN_SHARE
    else:
        slower = 0
    return Shift(Totals(after.n, after.n * before.mean, after.n * after.mean), slower, Totals(), Totals())


def usual(shifts: list[Shift]) -> Shift:
    """The run with the median share of suspect inferences; of two, the worse."""
    return sorted(shifts, key=lambda shift: shift.share(shift.unjudged, shift.other_inputs))[len(shifts) // 2]


def _mean(record: EngineRecord, times: list[Times], places: Sequence[int]) -> float:
    total = sum(record.variants[place].inferences for place in places)
    return sum(record.variants[place].inferences * times[place].mean for place in places) / total
