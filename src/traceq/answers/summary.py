"""The answers of summarize, attribute and explain, selected by the SQL in queries/."""

from collections import defaultdict
from dataclasses import fields, replace
from typing import Any, TypeVar

from traceq.answers.explain import findings
from traceq.errors import TraceqError
from traceq.pipeline import from_trace
from traceq.pipeline.build import Analysis
from traceq.records.engine import Draft
from traceq.results import (
    BREAKDOWNS,
    Attribution,
    ClassTime,
    Coverage,
    EngineAttribution,
    Group,
    KernelTime,
    Note,
    Outside,
    Row,
    Step,
    Summary,
    Totals,
    time_ns,
)

T = TypeVar("T")


def summary(analysis: Analysis) -> Summary:
    session, notes = analysis.session, list(analysis.notes)
    kernels = [KernelTime(**row) for row in session.rows("by_kernel")] if analysis.has_kernels else []
    outside = Outside(None, None)
    if analysis.timeline:
        (row,) = session.rows("outside")
        outside = Outside(row["launches"], row["gpu_ns"])
        if row["no_call"]:
            message = (
                f"{row['no_call']:,} of {row['total']:,} launches have no API call in the trace, "
                "as when it is cut in time."
            )
            notes.append(Note("no-api-call", f"{message} No range can claim those."))
    classes = _by_engine(ClassTime, session.rows("classes"))
    variants = from_trace.variants(session) if analysis.timeline else {}
    engines = [
        replace(each.engine, classes=classes[each.engine.id], variants=variants.get(each.engine.id, []))
        for each in analysis.engines
    ]
    counts, times = [each.count for each in kernels], [each.total_ns for each in kernels]
    totals = Totals(_total(counts), _total(times)) if analysis.has_kernels else Totals(None, None)
    return Summary(totals, kernels, outside, engines, analysis.log, findings(session), notes)


def attribution(analysis: Analysis, by: str) -> Attribution:
    if by not in BREAKDOWNS:
        raise TraceqError(f"by must be one of {', '.join(BREAKDOWNS)}, not {by!r}")
    groups = _by_engine(Group, analysis.session.rows("groups"))
    rows = _by_engine(Row, [] if by in ("group", "step") else analysis.session.rows("breakdown", by=by))
    public = [each.name for each in fields(Step)]
    engines = [
        EngineAttribution(
            each.engine.id,
            each.engine.model,
            coverage(each.steps),
            [Step(**{name: getattr(step, name) for name in public}) for step in each.steps],
            groups[each.engine.id],
            rows[each.engine.id],
        )
        for each in analysis.engines
    ]
    return Attribution(by, engines, analysis.notes)


def evidence_of(step: Step) -> str:
    if step.role == "overhead":
        return "overhead"
    return "unknown" if not step.nodes else "inferred" if len(step.inferred) == len(step.nodes) else "named"


def weights_of(steps: list[Draft]) -> list[int]:
    """Their times or, where there are none, one each."""
    times = [time_ns(step) or 0 for step in steps]
    return times if any(times) else [1] * len(steps)


def coverage(steps: list[Draft]) -> Coverage | None:
    weights = weights_of(steps)
    shares = dict.fromkeys((each.name for each in fields(Coverage)), 0)
    for step, weight in zip(steps, weights, strict=True):
        shares[evidence_of(step)] += weight
    total = sum(weights)
    return Coverage(*(share / total for share in shares.values())) if total else None


def _by_engine(kind: type[T], rows: list[dict[str, Any]]) -> dict[int, list[T]]:
    found = defaultdict(list)
    for row in rows:
        engine = row.pop("engine")
        found[engine].append(kind(**row))
    return found


def _total(values: list[int | None]) -> int | None:
    return None if None in values else sum(value or 0 for value in values)
