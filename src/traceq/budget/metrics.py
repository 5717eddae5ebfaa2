"""The figure that a limit is about, from one engine. What the files cannot show raises Unknown."""

from collections.abc import Sequence
from dataclasses import replace

from traceq.budget.limits import Limit
from traceq.budget.selection import NoMatch, Selector, Unknown
from traceq.common.stats import VALUES_NEEDED, median, percentile
from traceq.pipeline.classify import NO_KERNEL
from traceq.pipeline.run_record import RunRecord
from traceq.records.coverage import coverage
from traceq.records.engine import EngineRecord
from traceq.records.samples import Samples
from traceq.records.steps import StepRecord
from traceq.results import Stats

TIMED = ("busy", "span", "period", "share")


def figure(
    limit: Limit, run: RunRecord, record: EngineRecord, from_steps: bool = False
) -> tuple[float, Sequence[StepRecord]]:
    """Also the steps that it covers.

    `from_steps` adds up the steps' own figures, which is all that a baseline holds.
    """
    engine, metric = record.engine, limit.metric
    if metric in TIMED and engine.steady == 0:
        raise Unknown("there is only the warm-up to go on")
    if metric in ("span", "period"):
        return _of_stats(getattr(engine, f"{metric}_ns"), limit), record.steps
    if metric == "cpu_nodes":
        return _cpu_nodes(limit, record), []
    if metric == "transfers":
        return _transfers(limit, run, record), []

    steps = steps_for(limit, record)
    _require(limit, record, steps)
    if metric == "unknown_share":
        shares = coverage(steps)
        return shares.unknown if shares else 0, [
            step for step in steps if step.work.role == "compute" and not step.match.nodes
        ]
    selector = Selector(limit, record)
    selector.require_evidence(steps)
    exact = run.trace is not None and metric in ("launches", "busy", "share") and not (from_steps and limit.selectors)
    sites = _sites(run, record) if exact and limit.selectors else {}
    selector.require_match(list(sites.values()) or steps)
    chosen = [step for step in steps if selector.takes(step)]
    if metric == "nodes":
        return len({node for step in chosen for node in selector.nodes(step)}), chosen
    if metric == "busy" and not limit.selectors:
        return _of_stats(engine.busy_ns, limit), chosen
    if not exact:
        return _from_steps(limit, record, chosen, steps), chosen
    assert isinstance(record.samples, Samples)
    if not limit.selectors:
        return _of_values(record.samples.launches.tolist(), limit), chosen
    launches, own_ns = record.samples.selected([site for site, step in sites.items() if selector.takes(step)])
    values = {"launches": launches, "busy": own_ns, "share": own_ns / record.samples.busy_ns.clip(1)}[metric]
    return _of_values(values.tolist(), limit), chosen


def steps_for(limit: Limit, record: EngineRecord) -> Sequence[StepRecord]:
    return record.layers or record.steps if limit.metric == "layer_time" else record.steps


def _require(limit: Limit, record: EngineRecord, steps: Sequence[StepRecord]) -> None:
    engine = record.engine
    if limit.metric == "layer_time":
        if engine.layer_time_ns is None:
            raise Unknown("there is no whole profile from trtexec; give the file from --exportProfile")
    elif engine.mode == "graph" and (limit.metric in TIMED or not steps):
        raise Unknown("the graph replays were traced without their nodes; record with --cuda-graph-trace=node")
    elif not steps or (engine.mode is None and limit.metric in ("launches", "busy", "share")):
        raise Unknown(f"only a trace shows {limit.metric if limit.metric != 'share' else 'busy time'}")


def _sites(run: RunRecord, record: EngineRecord) -> dict[int, StepRecord]:
    """Another input shape may run another kernel at a step, and a limit must see that one too."""
    assert isinstance(record.samples, Samples)
    steps = {step.number: step for step in record.steps}
    found = {}
    for ran in record.samples.step_kernels:
        if step := steps.get(ran.step):
            if ran.name != step.name:
                kernel = run.kernels.get(ran.name, NO_KERNEL)
                work = replace(step.work, library=kernel.library)
                if work.role == "compute":
                    work = replace(work, class_=kernel.class_, precision=kernel.precision or work.precision)
                step = replace(step, name=ran.name, work=work)
            found[ran.id] = step
    return found


def _from_steps(limit: Limit, record: EngineRecord, chosen: Sequence[StepRecord], steps: Sequence[StepRecord]) -> float:
    if limit.stat not in ("median", "mean"):
        raise Unknown(f"these files give a median and a mean of this, but no {limit.stat}")
    if limit.metric == "launches":
        most = max(step.timing.seen or 0 for step in steps)
        if limit.stat == "mean" and most:
            return round(sum(step.timing.seen or 0 for step in chosen) / most, 6)
        return sum(step.timing.typical for step in chosen)
    time, whole = (
        sum((step.timing.own_ns if limit.stat == "mean" else record.median_ns(step)) or 0 for step in each)
        for each in (chosen, steps)
    )
    return time / max(whole, 1) if limit.metric == "share" else time


def _cpu_nodes(limit: Limit, record: EngineRecord) -> float:
    if record.engine.cpu_nodes is None:
        raise Unknown(
            "the files do not say where nodes ran; give ONNX Runtime's profile, or its log at log_severity_level = 0"
        )
    selector = Selector(limit, record)
    if not limit.selectors:
        return record.engine.cpu_nodes
    if record.engine.cpu_nodes > len(record.cpu_nodes):
        raise Unknown("a whole session runs on the CPU, and the log does not name its nodes")
    count = sum(not each.harmless and selector.takes_node(each.node, each.op_type) for each in record.cpu_nodes)
    if not count and not limit.is_ban and not any(selector.takes_node(row.node, row.op_type) for row in record.nodes):
        raise NoMatch("its selectors match no node")
    return count


def _transfers(limit: Limit, run: RunRecord, record: EngineRecord) -> float:
    if isinstance(record.samples, Samples):
        return _of_values(record.samples.transfers.tolist(), limit)
    if record.engine.transfers is None or limit.stat != "median":
        raise Unknown("only a trace shows this figure")
    return record.engine.transfers


def _of_values(values: Sequence[float], limit: Limit) -> float:
    _enough(len(values), limit)
    ordered = sorted(values)
    if limit.stat == "mean":
        return round(sum(ordered) / len(ordered), None if limit.unit == "ns" else 6)
    if limit.stat == "median" and limit.unit == "ns":
        return round(median(ordered))
    place = {"min": 0, "median": 50, "p90": 90, "p99": 99, "max": 100}[limit.stat]
    return percentile(ordered, place)


def _of_stats(stats: Stats | None, limit: Limit) -> float:
    if stats and stats.n is not None:
        _enough(stats.n, limit)
    value: int | None = getattr(stats, limit.stat, None)
    if value is None:
        raise Unknown(f"the files do not show the {limit.stat} {limit.metric}")
    return value


def _enough(count: int, limit: Limit) -> None:
    if count < (needed := VALUES_NEEDED.get(limit.stat, 1)):
        raise Unknown(f"{limit.stat} needs {needed} steady inferences, and there are {count}")
