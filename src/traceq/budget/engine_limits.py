"""Judges a limit on each engine that it is about."""

from dataclasses import dataclass, replace
from statistics import median

from traceq.budget import culprits, increase, narrow
from traceq.budget.limits import KnownEngine, Limit, Stat
from traceq.budget.metrics import Metric
from traceq.budget.selection import NoMatch, Unknown
from traceq.common import globs
from traceq.common.units import amount
from traceq.diff import judged, variant_pairs
from traceq.diff.like import LikeForLike
from traceq.diff.reruns import Reruns
from traceq.records.engine import EngineRecord
from traceq.results import Engine, LimitResult

VARIANTS_LISTED = 6


@dataclass(frozen=True)
class Subject:
    """An engine under judgement, with its counterparts."""

    new: Reruns
    base: Reruns | None = None
    known: KnownEngine | None = None

    def answers_to(self, name: str | None) -> bool:
        return name is None or bool(self.known and self.known.name == name) or self.new.engine.answers_to(name)

    @property
    def other_gpu(self) -> str | None:
        """Why the budget's times do not hold here, if they are another GPU's."""
        gpu = self.new.engine.gpu
        if self.known and self.known.gpu and gpu and self.known.gpu != gpu:
            return f"the budget's times are for {self.known.gpu}, and this run is on {gpu}"
        return None

    def doubt_of_files(self, limit: Limit) -> str | None:
        codes = {note.code for run in self.new.runs for note in run.notes}
        from_trace = self.new.engine.mode is not None and limit.metric not in ("cpu_nodes", "layer_time")
        if not from_trace and "several-runs" in codes:
            return "the log holds several runs, and only the last was read"
        if not from_trace and "cut-short" in codes:
            return "a file is cut short, and the rest of it could break the limit"
        if limit.usual_stat != "median" and self.new.engine.found_by == "cycle" and "irregular" in codes:
            return "some launches between the inferences may be inferences too"
        return None


def judge(blank: LimitResult, limit: Limit, subjects: list[Subject], gone: list[Engine]) -> list[LimitResult]:
    """Fills in a copy of `blank` for each engine. `gone` are the baseline's engines that this run lacks."""
    selected = [subject for subject in subjects if subject.answers_to(limit.engine)]
    if not selected:
        reason = f"engine = {limit.engine!r} matches no engine" if subjects else "the files show no inferences"
        return [replace(blank, reason=reason)]
    results, unmatched = [], []
    for subject in selected:
        result = replace(blank, engine=subject.new.engine.id)
        try:
            results.append(_judged(result, limit, _narrowed(limit, subject)))
        except NoMatch as error:
            unmatched.append(replace(result, reason=str(error)))
        except Unknown as error:
            results.append(replace(result, reason=str(error)))
    if limit.is_relative and limit.engine is None:
        results += [replace(blank, reason=f"the baseline's engine {item.id} has no like in this run") for item in gone]
    return results or unmatched  # a selector need not match in every engine, but must in one


def _narrowed(limit: Limit, subject: Subject) -> Subject:
    """With only the variants that the limit selects, and in the baseline only their like."""
    if limit.variant is None:
        return subject
    first = subject.new.first
    places = [_selected_variants(limit.variant, record, subject.known) for record in subject.new.records]
    new = replace(subject.new, records=tuple(map(narrow.to_variants, subject.new.records, places)))
    if subject.base is None:
        return replace(subject, new=new)
    wanted, records = set(places[0]), []
    for record in subject.base.records:
        likes = sorted({before for before, after in LikeForLike(record, first).variants.pairs if after in wanted})
        if not likes and limit.is_relative:
            raise Unknown("the baseline has no variant like this one")
        records.append(narrow.to_variants(record, likes) if likes else record)
    return replace(subject, new=new, base=replace(subject.base, records=tuple(records)))


def _selected_variants(pattern: str, record: EngineRecord, known: KnownEngine | None) -> list[int]:
    if not record.variants:
        raise Unknown("the files show no variants")
    if known and pattern in known.variants:
        places = variant_pairs.find_variants(known.variants, record)[pattern]
    else:
        glob = globs.compiled(pattern)
        places = [place for place, variant in enumerate(record.variants) if glob.match(variant.name)]
    if not places:
        names = ", ".join(repr(variant.name) for variant in record.variants[:VARIANTS_LISTED])
        more = ", …" if len(record.variants) > VARIANTS_LISTED else ""
        raise NoMatch(f"variant = {pattern!r} matches nothing; the engine has {names}{more}")
    return places


def _judged(result: LimitResult, limit: Limit, subject: Subject) -> LimitResult:
    new = subject.new
    metrics = [Metric(limit, record, run.kernels) for run, record in zip(new.runs, new.records, strict=True)]
    shown = next(metric for metric in metrics if metric.record is new.middle)
    basis = judged.least(map(judged.of_engine, new.records))
    stat = limit.stat_of_min if limit.max is None else limit.stat_of_max
    actual = _over_runs(metrics, stat)
    result = replace(result, actual=actual, judged=basis.share)
    if limit.unit == "ns" and result.limit is not None and subject.other_gpu:
        return replace(result, reason=subject.other_gpu)

    if limit.max is not None and actual > limit.max:
        return _blamed(_failed(result, limit.max, "above the limit of", stat, limit), shown, subject.base)
    lowest = _over_runs(metrics, limit.stat_of_min)
    too_low = limit.min is not None and lowest < limit.min
    if limit.max is not None or limit.is_relative or too_low:
        shown.require_no_hidden_nodes()
    if limit.min is not None and too_low:
        if basis.doubt:  # what is missing may be what was lost
            return replace(result, reason=basis.doubt)
        result = _failed(replace(result, actual=lowest), limit.min, "below the minimum of", limit.stat_of_min, limit)
        return _with_culprits(result, culprits.instead(shown))

    if limit.is_relative:
        try:
            result, basis = _against_baseline(result, limit, subject)
        except Unknown as error:
            return replace(result, judged=0.0, reason=str(error))
        if result.verdict == "fail":
            return _blamed(result, shown, subject.base)
    if doubt := basis.doubt or result.reason or subject.doubt_of_files(limit):
        return replace(result, verdict="unknown", reason=doubt)
    return replace(result, verdict="pass", reason=f"{amount(result.actual, limit.unit)} is within the limit")


def _over_runs(metrics: list[Metric], stat: Stat) -> float:
    """The median of the runs' figures. What must hold in every inference must hold in every run."""
    limit, values = metrics[0].limit, [metric.value(stat) for metric in metrics]
    if limit.stat is None and stat in ("min", "max"):
        return min(values) if stat == "min" else max(values)
    middle = median(values)
    return round(middle) if limit.unit == "ns" or float(middle).is_integer() else middle


def _against_baseline(result: LimitResult, limit: Limit, subject: Subject) -> tuple[LimitResult, judged.Judged]:
    if subject.base is None:
        has_baseline = result.runs.base is not None
        raise Unknown("the baseline has no engine like this one" if has_baseline else "max_increase needs --baseline")
    result, basis = increase.judge(result, limit, subject.base, subject.new)
    if result.verdict == "fail" and not result.reason:
        how = f"up from the baseline's {amount(result.baseline, limit.unit)}, and above the limit of"
        result = _failed(result, result.limit or 0, how, limit.usual_stat, limit)
    return result, basis


def _failed(result: LimitResult, bound: float, how: str, stat: Stat, limit: Limit) -> LimitResult:
    actual, most = amount(result.actual, result.unit), amount(bound, result.unit)
    if actual == most and result.unit == "ns":
        actual, most = f"{result.actual:,.0f} ns", f"{bound:,.0f} ns"
    reason = f"{actual} is {how} {most}"
    if stat != limit.usual_stat and limit.metric in ("launches", "busy", "share", "transfers"):
        reason += ", in at least one inference"
    return replace(result, verdict="fail", limit=bound, reason=reason)


def _blamed(result: LimitResult, metric: Metric, base: Reruns | None) -> LimitResult:
    changed = culprits.changed(metric, base.middle) if base else []
    return _with_culprits(result, changed or culprits.largest(metric))


def _with_culprits(result: LimitResult, found: list[culprits.Culprit]) -> LimitResult:
    source = next((culprit.source for culprit in found if culprit.source), None)
    blamed = (source.file, source.line) if source else None
    return replace(result, culprits=[culprit.text for culprit in found], blamed=blamed)
