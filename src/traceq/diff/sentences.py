"""What an engine's differences amount to, in words."""

from traceq.common.grouping import grouped
from traceq.common.name_folding import fold
from traceq.common.units import counted, duration
from traceq.diff import interval
from traceq.diff.causes import MODEL_CHANGES
from traceq.diff.verdict import TIME_MARGIN, GraphChange, Verdict, graph_change
from traceq.records.engine import EngineRecord
from traceq.results import Cause, Change, Class, EngineDiff, Pair

MEASURES = {"busy": "GPU busy", "layer_time": "layer time", "host_time": "host time in nodes", "span": "span"}
CAUSES: dict[Cause, str] = {
    "nodes-added": "new nodes",
    "nodes-removed": "removed nodes",
    "fusion-lost": "lost fusions",
    "fusion-gained": "gained fusions",
    "overhead-added": "new copies and reformats",
    "overhead-removed": "removed copies and reformats",
    "other-shape": "other shapes",
    "other-precision": "other precisions",
    "unknown": "causes that the files do not show",
    "other-kernel": "other kernels",
    "same-kernel": "the same kernels at another speed",
}
CAUSES_TOLD = 4
MOSTLY = 0.5  # of what a cause adds or saves
LONGEST_PLACE = 60  # characters; the table has room for more
FINE_PERCENT = 0.1  # a smaller change gets a decimal


def of_engine(diff: EngineDiff, verdict: Verdict, base: EngineRecord, new: EngineRecord) -> list[str]:
    """The headline first."""
    graph = graph_change(base.engine, new.engine)
    figures = _figures(diff, verdict, graph)
    if verdict.why_unclear:
        clauses = [verdict.why_unclear, _graph(diff, graph), figures]
    elif minority := verdict.minority:
        means = moved(f"mean {MEASURES[diff.measure]}", minority.means)
        which = "take longer" if minority.all_judged else "take longer or have no like in the base"
        clauses = [f"{minority.share:.0%} of the inferences {which}, {means}", figures]
    else:
        clauses = [_graph(diff, graph), figures]
    headline, *rest = filter(None, clauses)
    if diff.interval:
        bounds = interval.described((diff.interval[0], diff.interval[1]))
        rest.append(f"over {diff.runs.base} and {diff.runs.new} runs, the change is {bounds} with 90% confidence")
    rest.append(_attention(base, new))
    # A flat total may hide a changed module.
    hides_change = diff.verdict == "same" and any(change.cause in MODEL_CHANGES for change in diff.changes)
    if diff.verdict in ("slower", "faster") or hides_change:
        rest.append(_causes(diff.changes))
    return [f"{diff.verdict.title()}: {headline}.", *(f"{text[0].upper()}{text[1:]}." for text in rest if text)]


def moved(title: str, pair: Pair) -> str:
    text = f"{title} {duration(pair.base)} → {duration(pair.new)}"
    if not pair.base or pair.new is None:
        return text
    change = pair.new / pair.base - 1
    return f"{text} ({change:+.1%})" if abs(change) < FINE_PERCENT else f"{text} ({change:+.0%})"


def _graph(diff: EngineDiff, graph: GraphChange | None) -> str:
    return f"the CUDA graph was {graph}, {moved('span', diff.span_ns)}" if graph else ""


def _figures(diff: EngineDiff, verdict: Verdict, graph: GraphChange | None) -> str:
    if verdict.main is None or (graph and diff.measure == "span"):
        return ""
    main = diff.total_ns if diff.measure == "host_time" else verdict.main.pair
    title = MEASURES[diff.measure]
    parts = [moved(f"typical {title}" if verdict.minority else title, main)]
    if diff.launches.base != diff.launches.new and None not in (diff.launches.base, diff.launches.new):
        parts.append(f"launches {diff.launches.base} → {diff.launches.new}")
    if diff.measure == "busy":
        noticeable = TIME_MARGIN * (main.base or 0)
        if diff.transfers.base != diff.transfers.new:
            parts.append(f"transfers {diff.transfers.base} → {diff.transfers.new}")
        if _distance(diff.transfer_ns) > noticeable:
            parts.append(moved("transfer time", diff.transfer_ns))
        if diff.verdict != "same" and _distance(main) <= noticeable and not graph and not verdict.minority:
            parts.append(moved("span", diff.span_ns))
    return ", ".join(parts)


def _distance(pair: Pair) -> int:
    return abs((pair.new or 0) - (pair.base or 0))


def _attention(base: EngineRecord, new: EngineRecord) -> str:
    def added(class_: Class) -> int:
        before, after = (
            sum(step.work.class_ == class_ and step.timing.typical for step in record.steps) for record in (base, new)
        )
        return after - before

    fused, unfused = added("attention"), added("softmax")
    if fused * unfused >= 0:  # a block that becomes one kind stops being the other
        return ""
    blocks = min(abs(fused), abs(unfused))
    return f"attention is {'now' if fused > 0 else 'no longer'} fused in {counted(blocks, 'block')}"


def _causes(changes: list[Change]) -> str:
    """The largest, with the modules of the first and of any change to the model."""
    by_cause = grouped((change for change in changes if not change.noise), _cause)
    clauses: list[str] = []
    for cause, alike in sorted(by_cause.items(), key=lambda item: -abs(_delta(item[1])))[:CAUSES_TOLD]:
        ns = _delta(alike)
        clause = f"{cause} {'add' if ns > 0 else 'save'} {duration(abs(ns))}"
        if not clauses or alike[0].is_whole:
            clause += _place(alike)
        clauses.append(clause)
    return ", ".join(clauses)


def _cause(change: Change) -> str:
    if change.round_trip:
        return "round trips to the CPU"
    return "reformats for other precisions" if change.for_precision else CAUSES[change.cause]


def _delta(changes: list[Change]) -> int:
    return sum(change.new_ns - change.base_ns for change in changes)


def _place(changes: list[Change]) -> str:
    """The largest change comes first."""
    where = fold(changes[0].modules)
    if not where or len(where) > LONGEST_PLACE or _delta(changes[:1]) / (_delta(changes) or 1) <= MOSTLY:
        return ""
    return f" in {where}" if len(changes) == 1 else f" (mostly in {where})"
