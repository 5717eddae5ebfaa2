"""Judges a run by its limits. A gate never passes on nothing, and a broken limit outranks an unknown one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from traceq.budget.limits import Limit
from traceq.budget.metrics import figure, steps_for
from traceq.budget.selection import NoMatch, Selector, Unknown
from traceq.common import units
from traceq.common.name_folding import family, fold
from traceq.common.units import amount
from traceq.diff import changes, pairing
from traceq.pipeline.run_record import RunRecord
from traceq.records.engine import EngineRecord
from traceq.records.steps import StepRecord
from traceq.results import Change, Check, Engine, LimitResult

OF_STEPS = ("launches", "nodes", "busy", "share", "layer_time")
MIN_INCREASE_NS = 500  # a share of a short time is noise
CULPRITS = 5
VERDICTS = ("fail", "unknown", "pass")


def check(limits: list[Limit], run: RunRecord, baseline: RunRecord | None) -> Check:
    compared = baseline and any(limit.is_relative for limit in limits)
    pairs = pairing.engine_pairs(baseline.engines, run.engines) if baseline and compared else []
    bases = {new.engine.id: base for base, new in pairs}
    results = [result for limit in limits for result in _results(limit, run, baseline, bases)]
    results.sort(key=lambda result: (VERDICTS.index(result.verdict), result.level != "error"))
    notes = list(run.notes) + [note for pair in pairs for note in pairing.other_model_warning(*pair)]
    binding = {result.verdict for result in results if result.level == "error"}
    return Check(next((verdict for verdict in VERDICTS if verdict in binding), "pass"), results, notes)


def _results(
    limit: Limit, run: RunRecord, baseline: RunRecord | None, bases: dict[int, EngineRecord]
) -> list[LimitResult]:
    blank = LimitResult(
        name=limit.name,
        engine=None,
        metric=limit.metric,
        unit=limit.unit,
        level=limit.level,
        verdict="unknown",
        actual=None,
        limit=limit.min if limit.max is None else limit.max,
        baseline=None,
        reason="",
    )
    engines = [each for each in run.engines if limit.engine is None or each.engine.answers_to(limit.engine)]
    if not run.engines and limit.metric == "cpu_nodes":  # a log alone can answer this one
        engines = [
            EngineRecord(
                engine=Engine(id=0, found_by="log", cpu_nodes=run.logged_cpu_nodes), steps=(), cpu_nodes=run.cpu_nodes
            )
        ]
    if not engines:
        reason = f"engine = {limit.engine!r} matches no engine" if run.engines else "the files show no inferences"
        return [replace(blank, reason=reason)]
    results, unmatched = [], []
    for record in engines:
        result = replace(blank, engine=record.engine.id)
        try:
            results.append(_judged(result, limit, run, record, baseline, bases.get(record.engine.id)))
        except NoMatch as error:
            unmatched.append(replace(result, reason=str(error)))
        except Unknown as error:
            results.append(replace(result, reason=str(error)))
    for base in baseline.engines if baseline and limit.is_relative else ():
        wanted = limit.engine is None or base.engine.answers_to(limit.engine)
        if wanted and bases and all(base is not each for each in bases.values()):
            results.append(replace(blank, reason=f"the baseline's engine {base.engine.id} has no like in this run"))
    return results or unmatched  # a selector need not match in every engine, but must in one


def _judged(
    result: LimitResult,
    limit: Limit,
    run: RunRecord,
    record: EngineRecord,
    baseline: RunRecord | None,
    base: EngineRecord | None,
) -> LimitResult:
    actual, steps = figure(limit, run, record)
    result = replace(result, actual=actual)
    if limit.max is not None and actual > limit.max:
        return _failed(result, limit.max, "above the limit of", _responsible(limit, record, steps))
    if limit.metric in OF_STEPS and (limit.max is not None or limit.is_relative or actual < (limit.min or 0)):
        Selector(limit, record).require_no_hidden_nodes(steps_for(limit, record), steps)
    if limit.min is not None and actual < limit.min:
        return _failed(result, limit.min, "below the minimum of", _instead(limit, record))
    if limit.is_relative:
        try:
            before, actual = _against(limit, run, record, baseline, base)
        except Unknown as error:
            return replace(result, reason=str(error))
        allowed = before + (
            limit.increase
            if limit.increase is not None
            else max(before * (limit.growth or 0), MIN_INCREASE_NS * (limit.unit == "ns"))
        )
        result = replace(
            result, actual=actual, baseline=before, limit=round(allowed, None if limit.unit == "ns" else 6)
        )
        if actual > allowed and base:
            return _failed(
                result,
                result.limit or 0,
                f"up from the baseline's {amount(before, limit.unit)}, and above the limit of",
                _caused_by(limit, base, record, steps),
            )
    noted = {note.code for note in run.notes}
    if "lost-events" in noted:
        return replace(result, reason="nsys dropped events, so the figure may be too low")
    if record.engine.mode is None and "several-runs" in noted:
        return replace(result, reason="the log holds several runs, and only the last was read")
    if limit.stat != "median" and record.engine.found_by == "cycle" and "irregular" in noted:
        return replace(result, reason="some launches between the inferences may be inferences too")
    return replace(result, verdict="pass", reason=f"{amount(actual, limit.unit)} is within the limit")


def _failed(result: LimitResult, bound: float, how: str, culprits: list[str]) -> LimitResult:
    actual, most = amount(result.actual, result.unit), amount(bound, result.unit)
    if actual == most and result.unit == "ns":
        actual, most = f"{result.actual:,.0f} ns", f"{bound:,.0f} ns"
    reason = f"{actual} is {how} {most}"
    return replace(result, verdict="fail", limit=bound, reason=reason, culprits=culprits)


def _against(
    limit: Limit, run: RunRecord, record: EngineRecord, baseline: RunRecord | None, base: EngineRecord | None
) -> tuple[float, float]:
    """The baseline's figure and the run's, worked out in the same way."""
    if baseline is None or base is None:
        raise Unknown(
            "max_increase needs --baseline" if baseline is None else "the baseline has no engine like this one"
        )
    for what, name in (("GPU", "gpu"), ("graph mode", "mode"), ("thread count", "threads")):
        theirs, ours = getattr(base.engine, name), getattr(record.engine, name)
        if theirs != ours and (name == "mode" or None not in (theirs, ours)):
            raise Unknown(f"the baseline is from another {what}: {theirs}, not {ours}")
    if limit.selectors.keys() & {"node", "op_type"} and bool(base.engine.model) != bool(record.engine.model):
        raise Unknown("only one of the run and the baseline has its model; give --onnx for both")
    coarse = limit.stat in ("median", "mean")
    actual = figure(limit, run, record, coarse)[0]
    try:
        before = figure(limit, baseline, base, coarse)[0]
    except NoMatch:
        before = 0
    except Unknown as error:
        raise Unknown(f"in the baseline, {error}") from None
    if limit.metric in ("busy", "span") and max(len(base.variants), len(record.variants)) > 1:
        old, now, like = pairing.sides(base, record)
        if not like:
            raise Unknown("the baseline ran other input shapes")
        if coarse and limit.metric == "span":
            before, actual = round(old.span_ns or before), round(now.span_ns or actual)
        elif coarse:
            before, actual = (
                changes.time_of(list(filter(Selector(limit, each).takes, side.steps)))
                for side, each in ((old, base), (now, record))
            )
    return before, actual


def _responsible(limit: Limit, record: EngineRecord, steps: Sequence[StepRecord]) -> list[str]:
    if limit.metric in ("cpu_nodes", "transfers"):
        on_cpu = [each.node for each in record.cpu_nodes if not each.harmless]
        trips = sum(step.timing.round_trip.transfers for step in record.steps if step.timing.round_trip)
        lines = [f"on the CPU: {fold(on_cpu)}"] if on_cpu else []
        return lines + ([f"{trips} transfers lie in mid-inference, as around a node on the CPU"] if trips else [])
    families = defaultdict(list)
    for step in steps:
        families[
            step.work.role, step.work.class_, family(step.match.nodes or step.match.serves or [step.short_name])
        ].append(step)
    # Of a count, the overhead is what is likeliest to be new.
    ranked = sorted(
        families.values(),
        key=lambda each: (
            (-changes.time_of(each),) if limit.unit != "count" else (each[0].work.role != "overhead", -len(each))
        ),
    )
    lines = [
        f"{len(each)} × {each[0].work.class_}, {units.duration(changes.time_of(each) or None)}: {_where(each)}"
        for each in ranked[:CULPRITS]
    ]
    if limit.metric in ("span", "period") and record.engine.launch_bound:
        lines.insert(0, "the engine is launch-bound, so the profiler inflates this; busy repeats better")
    return lines


def _where(steps: Sequence[StepRecord]) -> str:
    nodes, serves = ([node for step in steps for node in getattr(step.match, name)] for name in ("nodes", "serves"))
    return fold(nodes) if nodes else f"for {fold(serves)}" if serves else fold([step.short_name for step in steps])


def _instead(limit: Limit, record: EngineRecord) -> list[str]:
    """What the selected nodes and layers run, if not what was asked for."""
    wider = replace(
        limit, selectors={key: value for key, value in limit.selectors.items() if key in ("node", "op_type", "layer")}
    )
    strict, loose = Selector(limit, record), Selector(wider, record)
    others = [step for step in record.steps if loose.takes(step) and not strict.takes(step)] if wider.selectors else []
    return [f"instead {line}" for line in _responsible(wider, record, others)]


def _caused_by(limit: Limit, base: EngineRecord, record: EngineRecord, steps: Sequence[StepRecord]) -> list[str]:
    if limit.metric == "layer_time":
        base, record = (replace(each, steps=each.layers or each.steps) for each in (base, record))
    selected = {node for step in steps for node in step.match.nodes or step.match.serves}
    roles = {step.work.role for step in steps}
    found = [
        change
        for change in changes.between(base, record, changes.basis(base, record))
        if not change.noise
        and change.new_ns > change.base_ns
        and (
            not limit.selectors
            or (
                selected.intersection(change.nodes)
                and ("overhead" if change.cause.startswith("overhead") else "compute") in roles
            )
        )
    ]
    return [_described(change) for change in found[:CULPRITS]] or _responsible(limit, record, steps)


def _described(change: Change) -> str:
    where = " ".join(filter(None, (change.label, fold(change.nodes))))
    return f"+{units.duration(change.new_ns - change.base_ns)}, {change.cause.replace('-', ' ')}: {where}"
