"""Judges a max_increase: the run's figure against the baseline's, like with like, over all their reruns."""

from dataclasses import replace
from statistics import median

from traceq.budget.limits import Limit
from traceq.budget.metrics import Metric
from traceq.budget.selection import NODE_KEYS, NoMatch, Selector, Unknown
from traceq.common.units import amount
from traceq.diff import interval, minority, step_groups
from traceq.diff.interval import Interval, Position
from traceq.diff.judged import Judged
from traceq.diff.like import LikeForLike, Mix
from traceq.diff.minority import Shift
from traceq.diff.reruns import Reruns
from traceq.diff.verdict import Comparison, Series
from traceq.results import CheckVerdict, Engine, LimitResult


def judge(result: LimitResult, limit: Limit, base: Reruns, new: Reruns) -> tuple[LimitResult, Judged]:
    """Fills in `result`. It gets a reason only where the figures alone do not explain the verdict."""
    require_same_conditions(limit, base.engine, new.engine)
    comparison = Comparison(base, new)
    if comparison.shown.shares_no_variant and limit.unit != "count":
        raise Unknown("the baseline ran other input shapes")
    figures = _Figures(limit, base, new)
    series = comparison.series(figures.of)
    assert series is not None
    before, after = (_rounded(median(values), limit) for values in (series.base, series.new))
    allowed, basis = limit.allowed(before), comparison.judged(both_ways=False)
    bounds = list(series.interval) if series.interval else None
    result = replace(result, actual=after, baseline=before, limit=_rounded(allowed, limit), interval=bounds)
    place, guards_minority = position(series, limit), limit.stat is None and limit.metric in ("busy", "span", "period")
    verdict: CheckVerdict
    if place == "above":
        verdict, reason = "fail", ""
    elif guards_minority and (found := _minority(limit, comparison, figures, before)):
        verdict, reason = found
    elif place == "across" and series.interval:
        verdict, reason = "unknown", undecided(series.interval, allowed / before)
    else:
        verdict, reason = "pass", ""
    return replace(result, verdict=verdict, reason=reason, judged=basis.share), basis


def mean_is_up(base_ns: float | None, new_ns: float | None) -> str:
    return f"the mean is up from {amount(base_ns, 'ns')} to {amount(new_ns, 'ns')}"


def undecided(bounds: Interval, ratio: float) -> str:
    change = f"the reruns put the change at {interval.described(bounds)}"
    return f"{change}, on both sides of {ratio - 1:+.1%}; more reruns would narrow it"


def require_same_conditions(limit: Limit, base: Engine, new: Engine) -> None:
    if base.gpu and new.gpu and base.gpu != new.gpu:
        raise Unknown(f"the baseline is from another GPU: {base.gpu}, not {new.gpu}")
    if base.mode != new.mode:
        raise Unknown(f"the baseline is from another graph mode: {base.mode}, not {new.mode}")
    if base.threads and new.threads and base.threads != new.threads:
        raise Unknown(f"the baseline is from another thread count: {base.threads}, not {new.threads}")
    if (base.found_by == "range") != (new.found_by == "range"):
        raise Unknown("only one of the run and the baseline was read with --range")
    if not NODE_KEYS.isdisjoint(limit.selectors) and bool(base.model) != bool(new.model):
        raise Unknown("only one of the run and the baseline has its model; give --onnx for both")


def _rounded(value: float, limit: Limit) -> float:
    return round(value) if limit.unit == "ns" or float(value).is_integer() else round(value, 6)


def position(series: Series, limit: Limit) -> Position:
    before = median(series.base)
    if series.interval:
        return interval.position(series.interval, limit.allowed(before) / before)
    after = _rounded(median(series.new), limit)
    return "above" if after > limit.allowed(_rounded(before, limit)) else "below"


class _Figures:
    """The limit's figure in any run of either side, worked out in the same way whether it is a trace or a baseline."""

    def __init__(self, limit: Limit, base: Reruns, new: Reruns) -> None:
        self.limit = limit
        self.metrics: dict[int, Metric | None] = {}  # by the id of a record's engine; None if it selects nothing
        for run, record in zip(new.runs, new.records, strict=True):
            self.metrics[id(record.engine)] = Metric(limit, record, run.kernels)
        for run, record in zip(base.runs, base.records, strict=True):
            try:
                metric = Metric(limit, record, run.kernels)
                metric.value(limit.usual_stat)
                self.metrics[id(record.engine)] = metric
            except NoMatch:
                self.metrics[id(record.engine)] = None
            except Unknown as error:
                raise Unknown(f"in the baseline, {error}") from None

    def of(self, like: LikeForLike, mix: Mix) -> float:
        limit, metric = self.limit, self.metrics[id(mix.record.engine)]
        if metric is None:
            return 0
        is_central = limit.usual_stat in ("median", "mean")
        if is_central and like.has_several and limit.metric == "busy":
            return step_groups.time_of(Selector(limit.selectors, mix.record).chosen(mix.record.steps))
        if is_central and like.has_several and limit.metric == "span" and mix.span_ns:
            return mix.span_ns
        return metric.value(limit.usual_stat, as_baseline=is_central)

    def shift(self, like: LikeForLike, baseline: float) -> Shift | None:
        if self.limit.metric == "span" and minority.has_steady_spans(like):
            return minority.span_shift(like, self.limit.allowed)
        base, new = self.metrics[id(like.base.engine)], self.metrics[id(like.new.engine)]
        if base is None or new is None or not like.by_variant:
            return None
        if self.limit.metric == "busy":
            return minority.shift(like, base.gpu_times(), new.gpu_times(), self.limit.allowed)
        # A limit on the span or the period allows the GPU's time the same amount more.
        rise = self.limit.allowed(baseline) - baseline
        return minority.shift(like, base.gpu_times(), new.gpu_times(), lambda mean: mean + rise)


def _minority(
    limit: Limit, comparison: Comparison, figures: _Figures, baseline: float
) -> tuple[CheckVerdict, str] | None:
    """A tenth of the inferences are slower or unjudged, and the mean is above the limit."""
    base, new = ([figures.shift(like, baseline) for like in likes] for likes in (comparison.base, comparison.new))
    if None in base + new:
        return None
    base_shifts, new_shifts = list(filter(None, base)), list(filter(None, new))
    usual = minority.usual(new_shifts)
    if usual.share(usual.unjudged, usual.other_inputs) < minority.MIN_SHARE:
        return None

    def mean_of(parts: list[minority.Totals]) -> list[float]:
        """The limit's figure, moved by as much as the mean GPU time has."""
        return [baseline + actual - expected for expected, actual in (part.means for part in parts)]

    unmoved = mean_of([shift.judged for shift in base_shifts])
    if usual.share() >= minority.MIN_SHARE:
        judged = Series(unmoved, mean_of([shift.judged for shift in new_shifts]))
        if position(judged, limit) == "above":
            slower = f"{usual.share():.0%} of the inferences take longer than the limit allows"
            return "fail", f"{slower}, and {mean_is_up(*usual.judged.means)}"
    if position(Series(unmoved, mean_of([shift.whole for shift in new_shifts])), limit) == "below":
        return None
    suspects = f"{usual.share(usual.unjudged, usual.other_inputs):.0%} of the inferences"
    return "unknown", f"{suspects} take longer or could not be compared, and {mean_is_up(*usual.whole.means)}"
