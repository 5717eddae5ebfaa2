"""Splits the difference between two engines into changes with causes. Steps that share a node are compared together."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from traceq.common.name_folding import family, fold
from traceq.graph.operators import VIEWS
from traceq.records.coverage import coverage
from traceq.records.engine import EngineRecord
from traceq.records.nodes import NodeRecord
from traceq.records.steps import StepRecord
from traceq.results import Change
from traceq.runtimes import layer_names

# What changes from build to build in the names of one kernel or layer.
UNSTABLE = re.compile(r"_0x[0-9a-f]{16,}|_com|_vec|(?<=__myl_)bb\d+_\d+_|(?<=mha)\d+|(?<=__mye)\d+|(?<=Layer[*_] )\d+")
NOISE_NS = 500
# A change must also pass these shares of the total and of its own time. Layer times hold the host's noise too.
NOISE = {False: (0.005, 0.05), True: (0.02, 0.25)}


@dataclass
class MatchedSteps:
    """The steps of both runs that are tied together by their nodes."""

    base: list[StepRecord] = field(default_factory=list)
    new: list[StepRecord] = field(default_factory=list)

    @property
    def delta(self) -> int:
        return time_of(self.new) - time_of(self.base)


def time_of(steps: Sequence[StepRecord]) -> int:
    return sum(step.timing.ns for step in steps)


def waiting_of(steps: Sequence[StepRecord]) -> int:
    return sum(step.timing.gap_ns or 0 for step in steps if step.timing.round_trip)


def basis(base: EngineRecord, new: EngineRecord) -> str:
    """The best that both runs offer."""
    labelled = [any(step.label.layer for step in each.steps) for each in (base, new)]
    shares = [coverage(each.steps) for each in (base, new)]
    opaque = any(step.is_opaque and not step.match.region for step in (*base.steps, *new.steps))
    if labelled[0] == labelled[1] and all(share and share.unknown <= 0.5 for share in shares):
        return "nodes" if base.engine.model and new.engine.model else "names"
    if (
        base.engine.model
        and new.engine.model
        and not opaque
        and any(step.match.region for step in (*base.steps, *new.steps))
    ):
        return "nodes"
    return "layers" if all(labelled) else "classes"


def between(base: EngineRecord, new: EngineRecord, by: str) -> list[Change]:
    known = [{plain_name(row.node) for row in each.nodes} if by == "nodes" else set() for each in (base, new)]
    rows = {row.node: row for each in (base, new) for row in each.nodes}
    of_total, of_own = NOISE[any(step.kind == "layer" for step in base.steps)]
    floor = max(NOISE_NS, of_total * time_of(base.steps))
    families = defaultdict(list)
    for matched in _matched_steps(base.steps, new.steps, by, rows):
        steps = matched.base + matched.new
        families[
            _cause(matched, known, by), steps[0].work.role, family(_nodes(steps, by) or _labels(steps, by))
        ].append(matched)

    changes, rest = list(_stalls(base.steps, new.steps, floor)), []
    for (cause, _, _), members in families.items():
        for matched in _folded(members, floor):
            if abs(matched.delta) > (
                max(floor, of_own * time_of(matched.base)) if cause.endswith("kernel") else NOISE_NS
            ):
                changes.append(_change(cause, matched, by))
            else:
                rest.append(matched)
    changes.sort(key=lambda change: (-abs(change.new_ns - change.base_ns), change.nodes, change.label or ""))
    if rest:
        noise = _joined(rest)
        changes.append(
            replace(_change("same-kernel", noise, by), nodes=[], label="everything else", noise=True, inferred=False)
        )
    return changes


def _folded(members: list[MatchedSteps], floor: float) -> list[MatchedSteps]:
    """Repeated blocks are one change, but for any that moved unlike the others."""
    usual = sorted((each.delta for each in members), key=abs)[(len(members) - 1) // 2]
    groups = defaultdict(list)
    for each in members:
        odd = abs(each.delta - usual) > max(floor, 2 * abs(usual))
        groups[odd and 1 + (each.delta > usual)].append(each)
    return [_joined(group) for group in groups.values()]


def _joined(groups: list[MatchedSteps]) -> MatchedSteps:
    return MatchedSteps([step for each in groups for step in each.base], [step for each in groups for step in each.new])


def plain_name(node: str) -> str:
    return node.replace(".", "_")  # as Myelin writes it


def _keys(step: StepRecord, by: str, rows: dict[str, NodeRecord]) -> list[Hashable]:
    if by == "classes":
        return [step.work.class_.replace("reformat", "copy")]  # only layer names tell the two apart
    name = layer_names.parse(step.label.layer or "")
    kind, placed = name.kind, by == "nodes" and step.kind != "layer"
    if (
        name.target.startswith("{ForeignNode")
        and not placed
        and not any(rows[node].is_plugin for node in step.match.serves)
    ):
        return [("boundary", name.side)]
    nodes = step.match.nodes or step.match.region or step.match.serves if by != "layers" else ()
    if nodes:
        group = "compute" if step.work.role == "compute" else "realises" if step.match.nodes else kind
        return [
            (group, plain_name(node))
            for node in [node for node in nodes if rows[node].op_type not in VIEWS] or list(nodes)
        ]
    if kind == "foreign":
        return [("unnamed", step.work.role, step.work.class_)]  # its name moves with every change to the model
    return [(step.work.role, UNSTABLE.sub("", layer_names.bare(step.label.layer or step.work.class_)))]


def _matched_steps(
    base: Sequence[StepRecord], new: Sequence[StepRecord], by: str, rows: dict[str, NodeRecord]
) -> list[MatchedSteps]:
    parents: dict[Hashable, Hashable] = {}

    def root(key: Hashable) -> Hashable:
        while parents.setdefault(key, key) != key:
            parents[key] = parents[parents[key]]
            key = parents[key]
        return key

    keyed = [[(step, _keys(step, by, rows)) for step in steps] for steps in (base, new)]
    present = [{key for _, keys in side for key in keys} for side in keyed]
    for side, other in zip(keyed, reversed(present), strict=True):
        for step, keys in side:
            # Nodes that only one run names may be among the other's unnamed launches.
            unnamed = "unnamed", step.work.role, step.work.class_
            hidden = [unnamed] if unnamed in other and step.label.foreign_node and other.isdisjoint(keys) else []
            for key in keys[1:] + hidden:
                parents[root(key)] = root(keys[0])
    found: dict[Hashable, MatchedSteps] = defaultdict(MatchedSteps)
    for name, side in zip(("base", "new"), keyed, strict=True):
        for step, keys in side:
            getattr(found[root(keys[0])], name).append(step)
    return list(found.values())


def _cause(matched: MatchedSteps, known: list[set[str]], by: str) -> str:
    before, after = (sum(step.timing.typical for step in steps) for steps in (matched.base, matched.new))
    steps = matched.base + matched.new
    if before == after:
        kernels = [
            sorted(UNSTABLE.sub("", step.label.tactic or step.name) for step in each if step.timing.typical)
            for each in (matched.base, matched.new)
        ]
        return "same-kernel" if kernels[0] == kernels[1] else "other-kernel"
    grew = after > before
    if all(step.work.role == "overhead" for step in steps):
        return "overhead-added" if grew else "overhead-removed"
    if not (before and after) and not any(
        plain_name(node) in known[not grew] for step in steps for node in step.match.nodes
    ):
        return "nodes-added" if grew else "nodes-removed"
    if by == "classes":  # counts alone cannot tell a fusion from a node
        return "other-kernel"
    if (
        before
        and after
        and {*_nodes(matched.base, by)} == {*_nodes(matched.new, by)}
        and all(
            len({s.label.layer for s in each}) == 1 and not each[0].label.foreign_node
            for each in (matched.base, matched.new)
        )
    ):
        return "other-kernel"  # one layer, done another way
    return "fusion-lost" if grew else "fusion-gained"


def _nodes(steps: Sequence[StepRecord], by: str) -> list[str]:
    if by in ("layers", "classes"):
        return []
    return list(
        dict.fromkeys(node for step in steps for node in step.match.nodes or step.match.region or step.match.serves)
    )


def _labels(steps: Sequence[StepRecord], by: str) -> list[str]:
    if by == "classes":
        return [step.work.class_ for step in steps]
    return [
        f"unnamed {step.work.class_}"
        if not step.label.layer or (step.label.foreign_node == step.label.layer and step.kind != "layer")
        else step.label.layer
        for step in steps
    ]


def _launches(matched: MatchedSteps) -> tuple[int | None, int | None]:
    if (matched.base + matched.new)[0].kind == "layer":
        return None, None
    return sum(step.timing.typical for step in matched.base), sum(step.timing.typical for step in matched.new)


def _change(cause: str, matched: MatchedSteps, by: str) -> Change:
    steps = matched.base + matched.new
    nodes = _nodes(steps, by)
    label = None if nodes else fold(_labels(steps, by))
    if nodes and all(step.work.role == "overhead" for step in steps):
        label = f"{steps[0].work.class_} {'of' if steps[0].match.nodes else 'for'}"
    elif nodes and (
        unnamed := [step for step in steps if not (step.match.nodes or step.match.region or step.match.serves)]
    ):
        label = f"unnamed {unnamed[0].work.class_} launches and"
    inferred = bool(nodes) and any(
        step.match.nodes and len(step.match.inferred) == len(step.match.nodes) for step in steps
    )
    before, after = _launches(matched)
    return Change(
        cause=cause,
        nodes=nodes,
        base_ns=time_of(matched.base),
        new_ns=time_of(matched.new),
        base_launches=before,
        new_launches=after,
        label=label,
        inferred=inferred,
    )


def _stalls(base: Sequence[StepRecord], new: Sequence[StepRecord], floor: float) -> Iterator[Change]:
    """Round trips to the host: the transfers and the idle GPU together. No kernel shows them."""
    before, after = waiting_of(base), waiting_of(new)
    nodes = [[node for step in steps if step.timing.round_trip for node in step.waits_for] for steps in (base, new)]
    changed = [node for node in nodes[after > before] if node not in nodes[after <= before]]
    if before or after:
        cause = ("nodes-" if changed else "overhead-") + ("added" if after > before else "removed")
        noise = abs(after - before) <= max(floor, 0.2 * before)
        yield Change(
            cause="same-kernel" if noise else cause,
            nodes=changed,
            base_ns=before,
            new_ns=after,
            base_launches=0,
            new_launches=0,
            label="on the CPU:" if changed else "round trips to the host",
            round_trip=True,
        )
