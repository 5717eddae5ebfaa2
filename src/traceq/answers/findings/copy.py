"""Copies that no plugin is to blame for, where they take a real share."""

from collections.abc import Iterator
from typing import NamedTuple

from traceq.answers.findings.context import Context
from traceq.answers.findings.rows import cost_of, dearest_first, distinct, reaches, steps_of
from traceq.answers.findings.wording import with_time
from traceq.common.grouping import grouped
from traceq.common.units import counted
from traceq.records.engine import EngineRecord
from traceq.results import Finding

CODE = "copy"
MIN_SHARE = 0.1
MIN_UNTIMED_COPIES = 4
RAISED_WHEN = (
    f"Other copies take {MIN_SHARE:.0%} or, without times, are {MIN_SHARE:.0%} of the steps "
    f"and at least {MIN_UNTIMED_COPIES}"
)
VIEW_OPERATORS = {"Slice", "Split", "Concat", None}  # None: no node is known, so it may be one
TWO_CONVS = "Where a Split divides the channels of an ungrouped Conv, use a Conv for each part."
VIEWS_ADVICE = (
    "A Slice, Split or Concat is free only when its neighbours can work on a view, in one format: "
    "keep the parts at multiples of 8 channels (32 for INT8)."
)
FOLD = "fold them, so that their readers take the constant itself (polygraphy surgeon sanitize --fold-constants)."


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
        steps=steps_of(copies),
        cost_ns=cost_of(copies),
        summary=f"{subject} data{context.costing(engine, cost_of(copies))}",
        evidence=evidence,
        advice=_advice(context, engine, copies),
    )


def _advice(context: Context, engine: int | None, copies: list[Copy]) -> str:
    operators = {copy.operator for copy in copies}
    could_be_views = operators & VIEW_OPERATORS and context.stack(engine).runtime in ("tensorrt", "provider")
    sentences = []
    if could_be_views:
        sentences.append(VIEWS_ADVICE)
    if "Split" in operators:
        sentences.append(TWO_CONVS)
    if engine is not None and "Identity" in operators:
        identities = distinct(copy.nodes for copy in copies if copy.operator == "Identity")
        sentences.append(_of_identities(context.records[engine], identities))
    if could_be_views:
        sentences.append("A verbose build log gives the reason for a Slice's or Concat's copy.")
    return " ".join(sentences) or "See whether the model can do without these moves; the files show no cause for them."


def _of_identities(record: EngineRecord, names: list[str]) -> str:
    if not any(node.inputs for node in record.nodes):  # only a model shows what they read
        return f"If the Identity nodes read constants, which --onnx would show, {FOLD}"
    constants = [name for name in names if name in record.node_by_name and not record.node_by_name[name].inputs]
    if not constants:
        return "Remove the Identity nodes from the model."
    return f"{counted(len(constants), 'Identity node copies', 'Identity nodes copy')} constants: {FOLD}"
