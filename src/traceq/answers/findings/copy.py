"""Copies that no plugin is to blame for, where they take a real share."""

from collections.abc import Iterator
from typing import NamedTuple

from traceq.answers.findings.context import Context
from traceq.answers.findings.rows import cost_of, dearest_first, distinct, grouped, reaches
from traceq.answers.findings.wording import counted, with_time
from traceq.results import Finding

CODE = "copy"
MIN_SHARE = 0.1
MIN_UNTIMED_COPIES = 4
RAISED_WHEN = (
    f"Other copies take {MIN_SHARE:.0%} or, without times, are {MIN_SHARE:.0%} of the steps "
    f"and at least {MIN_UNTIMED_COPIES}"
)
ADVICE = (
    "A Slice, Split or Concat is free only when its neighbours can work on a view, in one format. "
    "Split along an outer axis at multiples of 8 channels (32 for INT8), or replace a Split after a Conv with two "
    "Convs. A verbose build log gives the reason for each copy."
)


class Copy(NamedTuple):
    engine: int | None
    step: int | None
    operator: str | None
    is_layer: bool
    launches: int
    cost_ns: int | None
    nodes: list[str]
    what: list[str]


def find(context: Context) -> Iterator[Finding]:
    for engine, copies in grouped(context.rows(Copy, "copy"), lambda copy: copy.engine).items():
        if _matter(context, engine, copies):
            yield _finding(context, engine, copies)


def _launches(copies: list[Copy]) -> int:
    return sum(copy.launches for copy in copies)


def _matter(context: Context, engine: int | None, copies: list[Copy]) -> bool:
    if cost_of(copies) is not None:
        return context.takes(engine, cost_of(copies), MIN_SHARE)
    launches = _launches(copies)
    return launches >= MIN_UNTIMED_COPIES and reaches(launches, context.totals[engine].steps, MIN_SHARE)


def _finding(context: Context, engine: int | None, copies: list[Copy]) -> Finding:
    by_operator = grouped(copies, lambda copy: copy.operator or "no node")
    groups = [by_operator[operator] for operator in sorted(by_operator)]
    evidence = []
    for group in dearest_first(groups, cost_of):
        amount = with_time(counted(_launches(group), "copy", "copies"), cost_of(group))
        evidence.append(f"{amount}: {context.write_nodes(engine, distinct(copy.what for copy in group))}")
    if copies[0].is_layer:
        subject = counted(_launches(copies), "layer only moves", "layers only move")
        evidence.append("This goes by the layers' names; only a trace shows which kernels they ran.")
    else:
        subject = counted(_launches(copies), "launch only copies", "launches only copy")
    return Finding(
        code=CODE,
        engine=engine,
        nodes=[node for group in groups for node in distinct(copy.nodes for copy in group)],
        launches=_launches(copies),
        cost_ns=cost_of(copies),
        summary=f"{subject} data{context.costing(engine, cost_of(copies))}",
        evidence=evidence,
        advice=ADVICE,
    )
