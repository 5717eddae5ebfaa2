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
COLUMN_TITLES = {"group": "ONNX nodes", "step": "kernel: ONNX nodes", "module": "module, without its children"}


@dataclass(frozen=True)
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
        return [_of_step(step) for step in engine.steps]
    total = sum(time_ns(step) or 0 for step in engine.steps)
    if by == "group":
        found = [_of_groups(alike) for alike in _folded(engine.groups, _family_of_group, total)]
    else:
        rows = _folded(engine.rows, lambda row: _family_of_row(row, by), total)
        found = [_entry(alike, fold([row.key for row in alike])) for alike in rows]
    return sorted(found, key=lambda entry: -(entry.ns or 0))


def _engine(engine: EngineAttribution, by: str, top: int) -> Page:
    total = sum(time_ns(step) or 0 for step in engine.steps)
    page: Page = [None, Heading(_title(engine, total))]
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
                _sum([row.ns for row in rest]),
                _sum([row.launches for row in rest]),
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
        COLUMN_TITLES.get(by, by): [row.text for row in rows],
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


def _title(engine: EngineAttribution, total: int) -> str:
    name = f"Engine {engine.id}, {engine.model}" if engine.model else f"Engine {engine.id}"
    if engine.steps[0].kind == "layer":
        size = counted(len(engine.steps), "layer")
    else:
        size = counted(sum(group.launches or 0 for group in engine.groups), "launch", "launches")
    if not total:
        return f"{name}: {size}"
    if engine.steps[0].host_ns is not None:
        return f"{name}: {size}, {duration(total)} on the host on average"
    return f"{name}: {size}, {duration(total)} on average"


def _sum(values: list[int | None]) -> int | None:
    return None if all(value is None for value in values) else sum(value or 0 for value in values)


def _family_of_group(group: Group) -> Hashable:
    names = group.nodes or group.serves or [group.label or ""]
    return group.role, group.class_, group.bound, bool(group.nodes), family(names)


def _family_of_row(row: Row, by: str) -> Hashable:
    if by == "op_type" or "{" in row.key:
        return row.key
    return family([f"{row.key}/"])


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
    nodes = [node for group in groups for node in group.nodes]
    serves = [node for group in groups for node in group.serves]
    inferred = [node for group in groups for node in group.inferred]
    label = fold([group.label for group in groups if group.label])
    text = _described(nodes, serves, inferred) or (label if groups[0].role == "overhead" else f"unknown: {label}")
    return replace(_entry(groups, text), class_=groups[0].class_, bound=groups[0].bound or "")


def _described(nodes: list[str], serves: list[str], inferred: list[str]) -> str:
    words = ["~" if inferred else "", fold(nodes), f"for {fold(serves)}" if serves else ""]
    return " ".join(filter(None, words))


def _of_step(step: Step) -> Entry:
    bound = step.ncu.bound if step.ncu else None
    return Entry(time_ns(step), None, _step_text(step), step.class_, bound or "")


def _step_text(step: Step) -> str:
    if step.kind == "kernel":
        name = short(step.name)
    elif step.kind == "layer":
        name = step.name
    else:
        name = step.kind
    described = _described(step.nodes, step.serves, step.inferred) or step.myelin_op
    if not described and step.kind != "layer":
        described = step.layer
    if not described or described == name:
        return name
    return f"{shortened(name, 40)}: {described}"
