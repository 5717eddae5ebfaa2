"""Splits the difference between two engines into changes with causes. Steps that share a node are compared together."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from traceq.answers.summary import coverage
from traceq.common.name_folding import family, fold
from traceq.graph.operators import VIEWS
from traceq.records.engine import Draft, NodeRow, Worked
from traceq.results import Change, time_ns
from traceq.runtimes import layer_names

# What changes from build to build in the names of one kernel or layer.
UNSTABLE = re.compile(r"_0x[0-9a-f]{16,}|_com|_vec|(?<=__myl_)bb\d+_\d+_|(?<=mha)\d+|(?<=__mye)\d+|(?<=Layer[*_] )\d+")
NOISE_NS = 500
# A change must also pass these shares of the total and of its own time. Layer times hold the host's noise too.
NOISE = {False: (0.005, 0.05), True: (0.02, 0.25)}


@dataclass
class Tangle:
    """The steps of both runs that are tied together by their nodes."""

    base: list[Draft] = field(default_factory=list)
    new: list[Draft] = field(default_factory=list)

    @property
    def delta(self) -> int:
        return time_of(self.new) - time_of(self.base)


def time_of(steps: list[Draft]) -> int:
    return sum(time_ns(step) or 0 for step in steps)


def waiting_of(steps: list[Draft]) -> int:
    return sum(step.gap_ns or 0 for step in steps if step.stall)


def basis(base: Worked, new: Worked) -> str:
    """The best that both runs offer."""
    labelled = [any(step.layer for step in each.steps) for each in (base, new)]
    shares = [coverage(each.steps) for each in (base, new)]
    opaque = any(
        step.kind == "layer" and step.foreign_node == step.layer and not step.region
        for step in (*base.steps, *new.steps)
    )
    if labelled[0] == labelled[1] and all(share and share.unknown <= 0.5 for share in shares):
        return "nodes" if base.engine.model and new.engine.model else "names"
    if base.engine.model and new.engine.model and not opaque and any(step.region for step in (*base.steps, *new.steps)):
        return "nodes"
    return "layers" if all(labelled) else "classes"


def between(base: Worked, new: Worked, by: str) -> list[Change]:
    known = [{plain_name(row.node) for row in each.nodes} if by == "nodes" else set() for each in (base, new)]
    rows = {row.node: row for each in (base, new) for row in each.nodes}
    of_total, of_own = NOISE[any(step.kind == "layer" for step in base.steps)]
    floor = max(NOISE_NS, of_total * time_of(base.steps))
    families = defaultdict(list)
    for tangle in _tangles(base.steps, new.steps, by, rows):
        steps = tangle.base + tangle.new
        families[_cause(tangle, known, by), steps[0].role, family(_nodes(steps, by) or _labels(steps, by))].append(
            tangle
        )

    changes, rest = list(_stalls(base.steps, new.steps, floor)), []
    for (cause, _, _), members in families.items():
        for tangle in _folded(members, floor):
            if abs(tangle.delta) > (
                max(floor, of_own * time_of(tangle.base)) if cause.endswith("kernel") else NOISE_NS
            ):
                changes.append(_change(cause, tangle, by))
            else:
                rest.append(tangle)
    changes.sort(key=lambda change: (-abs(change.new_ns - change.base_ns), change.nodes, change.label or ""))
    if rest:
        noise = _joined(rest)
        changes.append(
            Change(
                "same-kernel",
                [],
                time_of(noise.base),
                time_of(noise.new),
                *_launches(noise),
                "everything else",
                noise=True,
            )
        )
    return changes


def _folded(members: list[Tangle], floor: float) -> list[Tangle]:
    """Repeated blocks are one change, but for any that moved unlike the others."""
    usual = sorted((each.delta for each in members), key=abs)[(len(members) - 1) // 2]
    groups = defaultdict(list)
    for each in members:
        odd = abs(each.delta - usual) > max(floor, 2 * abs(usual))
        groups[odd and 1 + (each.delta > usual)].append(each)
    return [_joined(group) for group in groups.values()]


def _joined(tangles: list[Tangle]) -> Tangle:
    return Tangle([step for each in tangles for step in each.base], [step for each in tangles for step in each.new])


def plain_name(node: str) -> str:
    return node.replace(".", "_")  # as Myelin writes it


def _keys(step: Draft, by: str, rows: dict[str, NodeRow]) -> list[Hashable]:
    if by == "classes":
        return [step.class_.replace("reformat", "copy")]  # only layer names tell the two apart
    name = layer_names.parse(step.layer or "")
    kind, placed = name.kind, by == "nodes" and step.kind != "layer"
    if name.target.startswith("{ForeignNode") and not placed and not any(rows[node].is_plugin for node in step.serves):
        return [("boundary", name.side)]
    nodes = step.nodes or step.region or step.serves if by != "layers" else []
    if nodes:
        group = "compute" if step.role == "compute" else "realises" if step.nodes else kind
        return [
            (group, plain_name(node)) for node in [node for node in nodes if rows[node].op_type not in VIEWS] or nodes
        ]
    if kind == "foreign":
        return [("unnamed", step.role, step.class_)]  # its name moves with every change to the model
    return [(step.role, UNSTABLE.sub("", layer_names.bare(step.layer or step.class_)))]


def _tangles(base: list[Draft], new: list[Draft], by: str, rows: dict[str, NodeRow]) -> list[Tangle]:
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
            unnamed = "unnamed", step.role, step.class_
            hidden = [unnamed] if unnamed in other and step.foreign_node and other.isdisjoint(keys) else []
            for key in keys[1:] + hidden:
                parents[root(key)] = root(keys[0])
    found: dict[Hashable, Tangle] = defaultdict(Tangle)
    for name, side in zip(("base", "new"), keyed, strict=True):
        for step, keys in side:
            getattr(found[root(keys[0])], name).append(step)
    return list(found.values())


def _cause(tangle: Tangle, known: list[set[str]], by: str) -> str:
    before, after = (sum(step.typical for step in steps) for steps in (tangle.base, tangle.new))
    steps = tangle.base + tangle.new
    if before == after:
        kernels = [
            sorted(UNSTABLE.sub("", step.tactic or step.name) for step in each if step.typical)
            for each in (tangle.base, tangle.new)
        ]
        return "same-kernel" if kernels[0] == kernels[1] else "other-kernel"
    grew = after > before
    if all(step.role == "overhead" for step in steps):
        return "overhead-added" if grew else "overhead-removed"
    if not (before and after) and not any(plain_name(node) in known[not grew] for step in steps for node in step.nodes):
        return "nodes-added" if grew else "nodes-removed"
    if by == "classes":  # counts alone cannot tell a fusion from a node
        return "other-kernel"
    if (
        before
        and after
        and {*_nodes(tangle.base, by)} == {*_nodes(tangle.new, by)}
        and all(len({s.layer for s in each}) == 1 and not each[0].foreign_node for each in (tangle.base, tangle.new))
    ):
        return "other-kernel"  # one layer, done another way
    return "fusion-lost" if grew else "fusion-gained"


def _nodes(steps: list[Draft], by: str) -> list[str]:
    if by in ("layers", "classes"):
        return []
    return list(dict.fromkeys(node for step in steps for node in step.nodes or step.region or step.serves))


def _labels(steps: list[Draft], by: str) -> list[str]:
    if by == "classes":
        return [step.class_ for step in steps]
    return [
        f"unnamed {step.class_}"
        if not step.layer or (step.foreign_node == step.layer and step.kind != "layer")
        else step.layer
        for step in steps
    ]


def _launches(tangle: Tangle) -> tuple[int | None, int | None]:
    if (tangle.base + tangle.new)[0].kind == "layer":
        return None, None
    return sum(step.typical for step in tangle.base), sum(step.typical for step in tangle.new)


def _change(cause: str, tangle: Tangle, by: str) -> Change:
    steps = tangle.base + tangle.new
    nodes = _nodes(steps, by)
    label = None if nodes else fold(_labels(steps, by))
    if nodes and all(step.role == "overhead" for step in steps):
        label = f"{steps[0].class_} {'of' if steps[0].nodes else 'for'}"
    elif nodes and (unnamed := [step for step in steps if not (step.nodes or step.region or step.serves)]):
        label = f"unnamed {unnamed[0].class_} launches and"
    inferred = bool(nodes) and any(step.nodes and len(step.inferred) == len(step.nodes) for step in steps)
    return Change(cause, nodes, time_of(tangle.base), time_of(tangle.new), *_launches(tangle), label, inferred=inferred)


def _stalls(base: list[Draft], new: list[Draft], floor: float) -> Iterator[Change]:
    """Round trips to the host: the transfers and the idle GPU together. No kernel shows them."""
    before, after = waiting_of(base), waiting_of(new)
    nodes = [[node for step in steps if step.stall for node in step.stall.nodes] for steps in (base, new)]
    changed = [node for node in nodes[after > before] if node not in nodes[after <= before]]
    if before or after:
        cause = ("nodes-" if changed else "overhead-") + ("added" if after > before else "removed")
        noise = abs(after - before) <= max(floor, 0.2 * before)
        yield Change(
            "same-kernel" if noise else cause,
            changed,
            before,
            after,
            0,
            0,
            "on the CPU:" if changed else "round trips to the host",
        )
