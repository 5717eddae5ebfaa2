"""Whether one engine got slower."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Literal

from traceq.diff import interval, judged, minority
from traceq.diff.interval import Interval
from traceq.diff.like import LikeForLike, Mix
from traceq.diff.reruns import Reruns
from traceq.records.engine import EngineRecord
from traceq.results import DiffVerdict, Engine, Measure, Pair, median_of

TIME_MARGIN = 0.02  # for busy, transfer, layer and host time
SPAN_MARGIN = 0.10
UNMEASURED_SPREAD = 0.05  # for a profile that gives only averages

Figure = Callable[[LikeForLike, Mix], float | None]
GraphChange = Literal["lost", "gained"]


@dataclass(frozen=True)
class Series:
    """A figure in each run of both sides."""

    base: list[float]
    new: list[float]

    @property
    def pair(self) -> Pair:
        return Pair(round(median(self.base)), round(median(self.new)))

    @property
    def interval(self) -> Interval | None:
        return interval.of_ratio(self.base, self.new)

    def moved(self, margin: float, spread: float = 0) -> DiffVerdict:
        """Enough reruns speak for themselves. Without them, the change must also pass the spread within a run."""
        if bounds := self.interval:
            up, down = interval.position(bounds, 1 + margin), interval.position(bounds, 1 - margin)
            if up == "above":
                return "slower"
            if down == "below":
                return "faster"
            return "unclear" if "across" in (up, down) else "same"
        before, after = median(self.base), median(self.new)
        if abs(after - before) <= max(margin * before, spread):
            return "same"
        return "slower" if after > before else "faster"


@dataclass(frozen=True)
class Minority:
    share: float  # of the inferences, which are slower or unjudged
    all_judged: bool
    means: Pair
    certain: bool  # the reruns agree


@dataclass(frozen=True)
class Verdict:
    word: DiffVerdict
    main: Series | None  # the measure itself
    judged: judged.Judged
    why_unclear: str | None = None
    minority: Minority | None = None  # if only they make it slower


class Comparison:
    """Every run of both sides, held against the base's middle run so that all have one mix of variants."""

    def __init__(self, base: Reruns, new: Reruns) -> None:
        reference = base.middle
        self.base = [LikeForLike(reference, record) for record in base.records]
        self.new = [LikeForLike(reference, record) for record in new.records]
        self.shown = next(like for like in self.new if like.new is new.middle)

    def series(self, figure: Figure) -> Series | None:
        """Where a run lacks some variants, its ratio to the reference is what counts.

        If the reference takes 100, or 80 in the variants that a run shares with it, that run's 88 counts as 110.
        """
        if (reference := figure(self.shown, self.shown.mixes[0])) is None:
            return None
        sides: list[list[float]] = [[], []]
        for values, likes in zip(sides, (self.base, self.new), strict=True):
            for like in likes:
                before, after = (figure(self.shown, mix) for mix in like.mixes)
                if before is None or after is None:
                    return None
                values.append(after * reference / before if before else after)
        return Series(*sides)

    def judged(self, both_ways: bool) -> judged.Judged:
        of_base = (judged.of_engine(like.new, whose=" of the base") for like in self.base)
        return judged.least([*(judged.of_comparison(like, both_ways) for like in self.new), *of_base])


def measures(record: EngineRecord) -> list[Measure]:
    """The best first."""
    engine = record.engine
    shown: dict[Measure, object] = {
        "busy": engine.busy_ns,
        "layer_time": engine.layer_time_ns is not None,
        "host_time": engine.mode is None and engine.host_ns,
        "span": engine.span_ns,
    }
    return [measure for measure, present in shown.items() if present]


def graph_change(base: Engine, new: Engine) -> GraphChange | None:
    if base.mode is None or new.mode is None or (base.mode == "eager") == (new.mode == "eager"):
        return None
    return "lost" if new.mode == "eager" else "gained"


def decide(comparison: Comparison, measure: Measure) -> Verdict:
    base, new = comparison.shown.base.engine, comparison.shown.new.engine
    basis = comparison.judged(both_ways=True)
    main = comparison.series(FIGURES[measure]) if measure != "none" else None
    why = _other_conditions(base, new, measure) or _nothing_to_compare(comparison.shown, main)
    if why or main is None:
        return Verdict("unclear", main, basis, why)

    word = _by_medians(comparison, measure, main)
    if word != "slower" and not graph_change(base, new) and (slow := _minority(comparison, measure)):
        if slow.certain:
            return Verdict("slower", main, basis, minority=slow)
        return Verdict("unclear", main, basis, f"in some of the reruns, {slow.share:.0%} of the inferences take longer")
    if word != "slower" and basis.doubt:
        return Verdict("unclear", main, basis, basis.doubt)
    if word == "unclear" and (bounds := main.interval):
        why = f"the reruns put the change at {interval.described(bounds)}, across the margin of {TIME_MARGIN:.0%}"
        return Verdict(word, main, basis, f"{why}; more reruns would narrow it")
    return Verdict(word, main, basis)


def _other_conditions(base: Engine, new: Engine, measure: Measure) -> str | None:
    if measure == "none":
        return None
    if base.gpu and new.gpu and base.gpu != new.gpu:
        return f"the runs are from different GPUs, {base.gpu} and {new.gpu}"
    if base.steady == 0 or new.steady == 0:
        return "a run has only its warm-up to go by"
    if (base.found_by == "range") != (new.found_by == "range"):
        return "only one of the runs was read with --range"
    if measure == "span" and base.mode != new.mode and not graph_change(base, new):
        return "only the spans can be compared, and the runs were not traced in the same way"
    return None


def _nothing_to_compare(like: LikeForLike, main: Series | None) -> str | None:
    if main is None:
        return "the two runs have no kind of time in common"
    if not all(main.base + main.new):
        return "a run's durations are all zero"
    if like.shares_no_variant:
        return "the runs have different input shapes, so like cannot be compared with like"
    return None


def _by_medians(comparison: Comparison, measure: Measure, main: Series) -> DiffVerdict:
    like = comparison.shown
    base, new = like.base.engine, like.new.engine
    spread = max(mix.spread_ns for mix in like.mixes)
    spans = comparison.series(FIGURES["span"])
    by_span = spans.moved(SPAN_MARGIN) if spans else "same"
    if graph_change(base, new) and by_span in ("slower", "faster"):
        return by_span  # a graph is there to shorten the span
    if measure == "host_time":
        return main.moved(TIME_MARGIN, spread)
    if measure != "busy":
        return main.moved(TIME_MARGIN, UNMEASURED_SPREAD * median(main.base))

    costs = comparison.series(lambda like, mix: mix.cost_ns)
    by_cost = costs.moved(TIME_MARGIN, spread) if costs else "same"
    by_busy: DiffVerdict = "same"  # the transfers' jitter must not hide a steady change
    if main.interval or (by_cost == "same" and not like.has_several):
        by_busy = main.moved(TIME_MARGIN, max(_busy_spread(base), _busy_spread(new)))
    signs = {by_cost, by_busy}
    if not (base.launch_bound or new.launch_bound):
        signs.add(by_span)
    if "slower" in signs:
        return "slower"
    return "faster" if "faster" in signs else by_busy


def _busy_spread(engine: Engine) -> float:
    """The upper half's width, taken for both halves."""
    busy = engine.busy_ns
    return 2 * ((busy.p90 or busy.max or 0) - (busy.median or 0)) if busy else 0


def _minority(comparison: Comparison, measure: Measure) -> Minority | None:
    like = comparison.shown
    if measure == "busy" and like.by_variant:
        spread = like.mixes[0].spread_ns / (like.mixes[0].cost_ns or 1)
        margin = max(TIME_MARGIN, min(spread, SPAN_MARGIN))
    elif measure == "span" and minority.has_steady_spans(like):
        margin = UNMEASURED_SPREAD
    else:
        return None

    def shift_of(like: LikeForLike) -> minority.Shift | None:
        if measure == "span":
            return minority.span_shift(like, lambda mean: mean * (1 + margin))
        base, new = minority.busy_times(like.base), minority.busy_times(like.new)
        return minority.shift(like, base, new, lambda mean: mean * (1 + margin))

    def rise(shift: minority.Shift) -> float:
        expected, actual = (shift.judged + shift.unjudged).means
        return actual / expected if expected else 1

    base, new = (list(filter(None, map(shift_of, likes))) for likes in (comparison.base, comparison.new))
    if not base or not new:
        return None
    usual = minority.usual(new)
    moved = Series(list(map(rise, base)), list(map(rise, new))).moved(margin)
    share = usual.share(usual.unjudged)
    if share < minority.MIN_SHARE or rise(usual) <= 1 + margin or moved in ("same", "faster"):
        return None
    expected, actual = (usual.judged + usual.unjudged).means
    return Minority(share, not usual.unjudged.inferences, Pair(round(expected), round(actual)), moved == "slower")


def _busy(like: LikeForLike, mix: Mix) -> float | None:
    if like.has_several and like.variants.pairs:
        return sum(step.timing.ns for step in mix.record.steps)
    return median_of(mix.record.engine.busy_ns)


def _span(like: LikeForLike, mix: Mix) -> float | None:
    return mix.span_ns if like.has_several else median_of(mix.record.engine.span_ns)


FIGURES: dict[Measure, Figure] = {
    "busy": _busy,
    "layer_time": lambda like, mix: mix.record.engine.layer_time_ns,
    "host_time": lambda like, mix: mix.cost_ns,
    "span": _span,
}
