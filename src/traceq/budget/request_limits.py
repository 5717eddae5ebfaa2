"""Judges a limit on latency or throughput. These belong to the whole run, since a request may use several engines."""

from dataclasses import replace
from statistics import median

from traceq.budget import increase, request_culprits
from traceq.budget.limits import Limit, Stat
from traceq.budget.selection import Unknown
from traceq.common.stats import VALUES_NEEDED
from traceq.common.units import amount
from traceq.diff import judged, reruns
from traceq.diff.judged import Judged
from traceq.diff.verdict import Comparison, Series
from traceq.pipeline.run_record import RunRecord
from traceq.records.request_figures import RequestFigures
from traceq.results import LimitResult

Runs = list[RequestFigures]  # of each rerun


def judge(result: LimitResult, limit: Limit, run: RunRecord, baseline: RunRecord | None) -> LimitResult:
    """Fills in `result`, whose verdict is unknown so far. Raises Unknown if the run does not show the figure."""
    figures = _figures(run)
    basis = judged.least(judged.of_engine(record) for rerun in run.runs for record in rerun.engines)
    actual = _middle(_values(figures, limit, limit.usual_stat), limit)
    result = replace(result, actual=actual, judged=basis.share)

    if limit.max is not None and actual > limit.max:
        in_the_tail = median(_values(figures, limit, "median")) <= limit.max
        culprits = request_culprits.of_limit(limit, run, baseline, in_the_tail) if limit.metric == "latency" else []
        return _failed(result, limit, actual, "above the limit of", limit.max, culprits)
    if limit.min is not None and actual < limit.min:
        if basis.doubt:  # what is missing may be what was lost
            return replace(result, reason=basis.doubt)
        culprits = request_culprits.of_limit(limit, run, baseline, False) if limit.metric == "throughput" else []
        return _failed(result, limit, actual, "below the minimum of", limit.min, culprits)
    if limit.is_relative:
        return _against_baseline(result, limit, actual, run, baseline)
    return _passed(result, limit, actual, run, basis)


def _against_baseline(
    result: LimitResult, limit: Limit, actual: float, run: RunRecord, baseline: RunRecord | None
) -> LimitResult:
    figures = _figures(run)
    try:
        base, basis = _baseline(limit, figures, run, baseline)
    except Unknown as error:
        return replace(result, judged=0.0, reason=str(error))

    series = _series(base, figures, limit, limit.usual_stat)
    before = _middle(series.base, limit)
    allowed = _middle([limit.allowed(before)], limit)
    bounds = list(series.interval) if series.interval else None
    result = replace(result, baseline=before, limit=allowed, judged=basis.share, interval=bounds)
    place, was = increase.position(series, limit), f"from the baseline's {amount(before, limit.unit)}"

    if limit.metric == "throughput" and place == "below" and actual < allowed and not basis.doubt:
        culprits = request_culprits.of_limit(limit, run, baseline, in_the_tail=False)
        return _failed(result, limit, actual, f"down {was}, and below the minimum of", allowed, culprits)
    if limit.metric == "latency" and place == "above":
        in_the_tail = increase.position(_series(base, figures, limit, "median"), limit) != "above"
        culprits = request_culprits.of_limit(limit, run, baseline, in_the_tail) if actual > allowed else []
        return _failed(result, limit, actual, f"up {was}, and above the limit of", allowed, culprits)
    if reason := _slow_tenth(limit, base, figures):
        culprits = request_culprits.of_limit(limit, run, baseline, in_the_tail=True)
        return replace(result, verdict="fail", reason=reason, culprits=culprits)
    if place == "across" and series.interval:
        return replace(result, reason=increase.undecided(series.interval, allowed / before))
    return _passed(result, limit, actual, run, basis)


def _failed(
    result: LimitResult, limit: Limit, actual: float, how: str, bound: float, culprits: list[str]
) -> LimitResult:
    reason = f"{amount(actual, limit.unit)} is {how} {amount(bound, limit.unit)}"
    return replace(result, verdict="fail", limit=bound, reason=reason, culprits=culprits)


def _passed(result: LimitResult, limit: Limit, actual: float, run: RunRecord, basis: Judged) -> LimitResult:
    """Unless the figure may be only a part of the truth: then the verdict stays unknown."""
    if doubt := basis.doubt or _not_whole(limit, run):
        return replace(result, reason=doubt)
    return replace(result, verdict="pass", reason=f"{amount(actual, limit.unit)} is within the limit")


def _slow_tenth(limit: Limit, base: Runs, new: Runs) -> str | None:
    """Why a limit on latency that names no stat is broken, though the median is within it."""
    if limit.metric != "latency" or limit.stat or any(figures.latency_ns.p90 is None for figures in base + new):
        return None
    tenth, means = _series(base, new, limit, "p90"), _series(base, new, limit, "mean")
    if increase.position(tenth, limit) == increase.position(means, limit) == "above":
        rise = increase.mean_is_up(means.pair.base, means.pair.new)
        return f"the slowest tenth of the requests take longer than the limit allows, and {rise}"
    return None


def _not_whole(limit: Limit, run: RunRecord) -> str | None:
    """Why the latency that was measured may be only a part of a request's."""
    if limit.metric != "latency" or not run.latency:
        return None
    codes = {note.code for note in run.latency.notes}
    if "ends-late" in codes:
        return "the requests' ranges close before their GPU work ends"
    if "unpaired" in codes and run.range is None:
        return "other ranges may be the requests; name them with --range"
    return None


def _figures(run: RunRecord) -> Runs:
    found = []
    for rerun in run.runs:
        if not rerun.engines:
            raise Unknown("the files show no inferences")
        if (figures := rerun.request_figures) is None:
            raise Unknown("the files show no requests; give a trace, or write the baseline again from one")
        if not any(record.engine.steady for record in rerun.engines):
            raise Unknown("there is only the warm-up to go on")
        if not figures.latency_ns.median:
            raise Unknown("the durations in the files are zero")
        found.append(figures)
    if len(kinds := sorted({figures.kind for figures in found})) > 1:
        raise Unknown(f"the reruns have different requests: {' and '.join(kinds)}")
    return found


def _values(runs: Runs, limit: Limit, stat: Stat) -> list[float]:
    values = []
    for figures in runs:
        if limit.metric == "throughput":
            what, needed, value = "throughput", 2, figures.throughput_per_s
        else:
            what, needed, value = stat, VALUES_NEEDED.get(stat, 1), getattr(figures.latency_ns, stat)
        if (count := figures.latency_ns.n or 0) < needed:
            raise Unknown(f"{what} needs {needed} steady requests, and there are {count}")
        if value is None:
            raise Unknown(f"the files do not show the requests' {what}")
        values.append(value)
    return values


def _series(base: Runs, new: Runs, limit: Limit, stat: Stat) -> Series:
    return Series(_values(base, limit, stat), _values(new, limit, stat))


def _middle(values: list[float], limit: Limit) -> float:
    return round(median(values)) if limit.unit == "ns" else round(median(values), 6)


def _baseline(limit: Limit, figures: Runs, run: RunRecord, baseline: RunRecord | None) -> tuple[Runs, Judged]:
    """Its figures, if they are of the same requests under the same conditions."""
    if baseline is None:
        raise Unknown(f"{'max_decrease' if limit.metric == 'throughput' else 'max_increase'} needs --baseline")
    try:
        base = _figures(baseline)
        _values(base, limit, limit.usual_stat)
    except Unknown as error:
        raise Unknown(f"in the baseline, {error}") from None
    pairs = reruns.paired(reruns.engines_of(baseline), reruns.engines_of(run))
    for before, after in pairs:
        increase.require_same_conditions(limit, before.engine, after.engine)
    if base[0].range != figures[0].range:
        raise Unknown(f"the baseline's requests are {base[0].kind}, not {figures[0].kind}")
    if not len(pairs) == len(baseline.engines) == len(run.engines):
        raise Unknown("the baseline and this run do not have the same engines")
    comparisons = [Comparison(*pair) for pair in pairs]
    if any(item.shown.shares_no_variant for item in comparisons):
        raise Unknown("the baseline ran other input shapes")
    return base, judged.least(item.judged(both_ways=False) for item in comparisons)
