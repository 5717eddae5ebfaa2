"""The layout of attribute. Repeated blocks fold into one row, as long as they cost about the same."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from traceq.common.kernel_names import short
from traceq.common.name_folding import family, fold
from traceq.common.units import counted, duration, number, unit_for
from traceq.render.page import Heading, Line, Page, count, of_columns, of_notes, share, shortened
from traceq.results import Attribution, EngineAttribution, Group, Row, Step, time_ns

R = TypeVar("R", Group, Row)
ALIKE = 0.7  # of the costliest in a folded row, so that no hot spot hides in one
SMALL = 0.005  # of the total: below it nothing is a hot spot


@dataclass
class Entry:
    ns: int | None
    launches: int | None
    text: str
    class_: str = ""
    bound: str = ""


def of_attribution(result: Attribution, top: int) -> Page:
    """`top` rows of each engine; 0 for all of them, in full."""
    page = [block for engine in result.engines if engine.steps for block in _engine(engine, result.by, top)]
    return (page or [Heading("These files show no steps to attribute.", "doubt")]) + of_notes(result.notes)


def entries(engine: EngineAttribution, by: str) -> list[Entry]:
    if by == "step":
        return [
            Entry(time_ns(step), None, _step(step), step.class_, step.ncu.bound or "" if step.ncu else "")
            for step in engine.steps
        ]
    total = sum(time_ns(step) or 0 for step in engine.steps)
    if by == "group":
        found = [_of_groups(alike) for alike in _folded(engine.groups, _family_of_group, total)]
    else:
        rows = _folded(
            engine.rows, lambda row: row.key if by == "op_type" or "{" in row.key else family([f"{row.key}/"]), total
        )
        found = [_entry(alike, fold([row.key for row in alike])) for alike in rows]
    return sorted(found, key=lambda entry: -(entry.ns or 0))


def _engine(engine: EngineAttribution, by: str, top: int) -> Page:
    total = sum(time_ns(step) or 0 for step in engine.steps)
    of_layers, on_host = engine.steps[0].kind == "layer", engine.steps[0].host_ns is not None
    size = (
        counted(len(engine.steps), "layer")
        if of_layers
        else counted(sum(each.launches or 0 for each in engine.groups), "launch", "launches")
    )
    title = f"Engine {engine.id}{f', {engine.model}' if engine.model else ''}: {size}"
    page: Page = [None, Heading(title + (f", {duration(total)} {'on the host ' * on_host}on average" if total else ""))]
    if shares := engine.coverage:
        parts = (
            (shares.named, "named"),
            (shares.inferred, "inferred"),
            (shares.overhead, "overhead"),
            (shares.unknown, "unknown"),
        )
        page.append(Line(", ".join(f"{share(part, 1)} {name}" for part, name in parts), "Coverage:"))

    rows = entries(engine, by)
    if by != "step" and 0 < top < len(rows) - 1:
        rest = rows[top:]
        rows[top:] = [
            Entry(
                _sum([each.ns for each in rest]),
                _sum([each.launches for each in rest]),
                f"… {len(rest):,} more rows; --top 0 shows them",
            )
        ]
    unit = unit_for(total)
    columns = {
        ">step": [str(place) if by == "step" else "" for place in range(len(rows))],
        f">{unit}": [number(row.ns, unit) for row in rows],
        ">share": [share(row.ns, total) for row in rows],
        ">launches": [count(row.launches) for row in rows],
        "class": [row.class_ for row in rows],
        "bound": [row.bound for row in rows],
        {"group": "ONNX nodes", "step": "kernel: ONNX nodes", "module": "module, without its children"}.get(by, by): [
            row.text for row in rows
        ],
    }
    page += of_columns(columns, 3 if top else None)
    if by in ("group", "step") and any(step.inferred for step in engine.steps):
        page.append(Line("includes nodes inferred from the graph", "~"))
    stalls = [step for step in engine.steps if step.stall]
    if stalls:
        nodes = fold([node for step in stalls if step.stall for node in step.stall.nodes])
        waits = duration(sum(step.gap_ns or 0 for step in stalls))
        where = f", for {nodes}" if nodes else ""
        page += [
            None,
            Line(f"Besides, the GPU waits {waits} on {counted(len(stalls), 'round trip')} to the host{where}."),
        ]
    return page


def _sum(values: list[int | None]) -> int | None:
    return None if all(value is None for value in values) else sum(value or 0 for value in values)


def _family_of_group(group: Group) -> Hashable:
    names = group.nodes or group.serves or [group.label or ""]
    return group.role, group.class_, group.bound, bool(group.nodes), family(names)


def _folded(rows: list[R], family_of: Callable[[R], Hashable], total: int) -> list[list[R]]:
    """The rows come costliest first."""
    families: dict[Hashable, list[list[R]]] = defaultdict(list)
    for row in rows:
        found = families[family_of(row)]
        if not found or (time_ns(found[-1][0]) or 0) * ALIKE - (time_ns(row) or 0) > SMALL * total:
            found.append([])
        found[-1].append(row)
    return [alike for found in families.values() for alike in found]


def _entry(rows: Sequence[Group | Row], text: str) -> Entry:
    return Entry(_sum([time_ns(row) for row in rows]), _sum([row.launches for row in rows]), text)


def _of_groups(groups: list[Group]) -> Entry:
    nodes, serves, inferred = (
        [node for group in groups for node in getattr(group, name)] for name in ("nodes", "serves", "inferred")
    )
    label = fold([group.label for group in groups if group.label])
    text = _described(nodes, serves, inferred) or (label if groups[0].role == "overhead" else f"unknown: {label}")
    return replace(_entry(groups, text), class_=groups[0].class_, bound=groups[0].bound or "")


def _described(nodes: list[str], serves: list[str], inferred: list[str]) -> str:
    return " ".join(filter(None, ("~" if inferred else "", fold(nodes), f"for {fold(serves)}" if serves else "")))


def _step(step: Step) -> str:
    name = short(step.name) if step.kind == "kernel" else step.name if step.kind == "layer" else step.kind
    described = (
        _described(step.nodes, step.serves, step.inferred)
        or step.myelin_op
        or (step.layer if step.kind != "layer" else "")
    )
    return f"{shortened(name, 40)}: {described}" if described and described != name else name
