"""The figure that a limit is about, from one engine. What the files cannot show raises Unknown."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from traceq.answers.summary import coverage
from traceq.budget.limits import Limit
from traceq.budget.selection import NoMatch, Selector, Unknown
from traceq.common import kernel_names
from traceq.pipeline.build import Analysis
from traceq.records.engine import Draft, Worked
from traceq.results import NEEDED_FOR, Stats

TIMED = ("busy", "span", "period", "share")


@dataclass
class Site:
    site: int


def figure(limit: Limit, run: Analysis, worked: Worked, from_steps: bool = False) -> tuple[float, list[Draft]]:
    """Also the steps that it covers.

    `from_steps` adds up the steps' own figures, which is all that a baseline holds.
    """
    engine, metric = worked.engine, limit.metric
    if metric in TIMED and engine.steady == 0:
        raise Unknown("there is only the warm-up to go on")
    if metric in ("span", "period"):
        return _of_stats(getattr(engine, f"{metric}_ns"), limit), worked.steps
    if metric == "cpu_nodes":
        return _cpu_nodes(limit, worked), []
    if metric == "transfers":
        return _transfers(limit, run, worked), []

    steps = steps_for(limit, worked)
    _require(limit, worked, steps)
    if metric == "unknown_share":
        shares = coverage(steps)
        return shares.unknown if shares else 0, [step for step in steps if step.role == "compute" and not step.nodes]
    selector = Selector(limit, worked)
    selector.require_evidence(steps)
    exact = (
        run.timeline is not None and metric in ("launches", "busy", "share") and not (from_steps and limit.selectors)
    )
    sites = _sites(run, worked) if exact and limit.selectors else {}
    selector.require_match(list(sites.values()) or steps)
    chosen = [step for step in steps if selector.takes(step)]
    if metric == "nodes":
        return len({node for step in chosen for node in selector.nodes(step)}), chosen
    if metric == "busy" and not limit.selectors:
        return _of_stats(engine.busy_ns, limit), chosen
    if not exact:
        return _from_steps(limit, chosen, steps), chosen
    if not limit.selectors:
        return _of_values(_per_inference(run, worked, "launches"), limit), chosen
    run.session.provide("chosen_sites", Site, [Site(site) for site, step in sites.items() if selector.takes(step)])
    (row,) = run.session.rows("selected", engine=engine.id)
    shares_of_busy = [own / busy if busy else 0 for own, busy in zip(row["own_ns"], row["busy_ns"], strict=True)]
    return _of_values(
        {"launches": row["launches"], "busy": row["own_ns"], "share": shares_of_busy}[metric], limit
    ), chosen


def steps_for(limit: Limit, worked: Worked) -> list[Draft]:
    return worked.layers or worked.steps if limit.metric == "layer_time" else worked.steps


def _require(limit: Limit, worked: Worked, steps: list[Draft]) -> None:
    engine = worked.engine
    if limit.metric == "layer_time":
        if engine.layer_time_ns is None:
            raise Unknown("there is no whole profile from trtexec; give the file from --exportProfile")
    elif engine.mode == "graph" and (limit.metric in TIMED or not steps):
        raise Unknown("the graph replays were traced without their nodes; record with --cuda-graph-trace=node")
    elif not steps or (engine.mode is None and limit.metric in ("launches", "busy", "share")):
        raise Unknown(f"only a trace shows {limit.metric if limit.metric != 'share' else 'busy time'}")


def _sites(run: Analysis, worked: Worked) -> dict[int, Draft]:
    """Another input shape may run another kernel at a step, and a limit must see that one too."""
    steps = {step.step: step for step in worked.steps}
    found = {}
    for row in run.session.rows("site_kernels", engine=worked.engine.id):
        if step := steps.get(row["step"]):
            if row["name"] != step.name:
                step = replace(step, name=row["name"], kernel=kernel_names.short(row["name"]), library=row["library"])
                if step.role == "compute":
                    step.class_, step.precision = row["class_"], row["precision"] or step.precision
            found[row["site"]] = step
    return found


def _from_steps(limit: Limit, chosen: list[Draft], steps: list[Draft]) -> float:
    if limit.stat not in ("median", "mean"):
        raise Unknown(f"these files give a median and a mean of this, but no {limit.stat}")
    if limit.metric == "launches":
        most = max(step.seen or 0 for step in steps)
        if limit.stat == "mean" and most:
            return round(sum(step.seen or 0 for step in chosen) / most, 6)
        return sum(step.typical for step in chosen)
    time, whole = (
        sum((step.own_ns if limit.stat == "mean" else step.median_ns) or 0 for step in each) for each in (chosen, steps)
    )
    return time / max(whole, 1) if limit.metric == "share" else time


def _cpu_nodes(limit: Limit, worked: Worked) -> float:
    if worked.engine.cpu_nodes is None:
        raise Unknown(
            "the files do not say where nodes ran; give ONNX Runtime's profile, or its log at log_severity_level = 0"
        )
    selector = Selector(limit, worked)
    if not limit.selectors:
        return worked.engine.cpu_nodes
    if worked.engine.cpu_nodes > len(worked.cpu_nodes):
        raise Unknown("a whole session runs on the CPU, and the log does not name its nodes")
    count = sum(not each.harmless and selector.takes_node(each.node, each.op_type) for each in worked.cpu_nodes)
    if not count and not limit.is_ban and not any(selector.takes_node(row.node, row.op_type) for row in worked.nodes):
        raise NoMatch("its selectors match no node")
    return count


def _transfers(limit: Limit, run: Analysis, worked: Worked) -> float:
    if run.timeline:
        return _of_values(_per_inference(run, worked, "transfers"), limit)
    if worked.engine.transfers is None or limit.stat != "median":
        raise Unknown("only a trace shows this figure")
    return worked.engine.transfers


def _per_inference(run: Analysis, worked: Worked, column: str) -> list[int]:
    (row,) = run.session.rows("counts", engine=worked.engine.id)
    values: list[int] = row[column]
    return values


def _of_values(values: Sequence[float], limit: Limit) -> float:
    _enough(len(values), limit)
    ordered = sorted(values)
    if limit.stat == "mean":
        return round(sum(ordered) / len(ordered), None if limit.unit == "ns" else 6)
    if limit.stat == "median" and limit.unit == "ns":
        return round((ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2)
    place = {"min": 0, "median": 50, "p90": 90, "p99": 99, "max": 100}[limit.stat]
    return ordered[max(0, math.ceil(len(ordered) * place / 100) - 1)]


def _of_stats(stats: Stats | None, limit: Limit) -> float:
    if stats and stats.n is not None:
        _enough(stats.n, limit)
    value: int | None = getattr(stats, limit.stat, None)
    if value is None:
        raise Unknown(f"the files do not show the {limit.stat} {limit.metric}")
    return value


def _enough(count: int, limit: Limit) -> None:
    if count < (needed := NEEDED_FOR.get(limit.stat, 1)):
        raise Unknown(f"{limit.stat} needs {needed} steady inferences, and there are {count}")
