"""A build that failed. The error line never gives the cause: that lies between "Timing Runner" and "Time: inf"."""

import math
import re
from collections.abc import Iterator
from typing import Literal

from traceq.answers.findings.context import Context, LogLine
from traceq.answers.findings.wording import counted, quoted
from traceq.common.units import duration, size
from traceq.results import Finding

CODE = "build-failure"
RAISED_WHEN = "A build or the parser failed"
REASONS_SHOWN = 6
ERRORS_SHOWN = 4
MIB = 2**20

Cause = Literal["workspace", "nvrtc", "memory", "other", "not_logged"]
BECAUSE: dict[Cause, str] = {
    "workspace": ", because the workspace is too small",
    "nvrtc": ", because NVRTC could not compile its kernels",
    "memory": ", because the GPU ran out of memory",
}
ADVICE: dict[Cause, str] = {
    "nvrtc": "Myelin's generated code did not compile, which is known to happen in fused attention. "
    "Try a newer TensorRT, build this region in FP32, or turn fused attention off.",
    "memory": "Free the GPU's memory, or build for smaller maximum shapes.",
    "other": "The lines quoted are TensorRT's own reasons. "
    "Try a newer TensorRT, or cut the region down with polygraphy debug reduce.",
    "not_logged": "This log does not hold the cause. Build again with --verbose.",
}


def find(context: Context) -> Iterator[Finding]:
    if failures := context.logged("failure"):
        for failure in failures:
            yield _no_implementation(context, failure)
    elif context.logged("parse_failure", "gave_up"):
        yield _other_failure(context)


def _no_implementation(context: Context, failure: LogLine) -> Finding:
    reasons = [row for row in context.logged("cause") if row.subject == failure.subject and _gives_reason(row.text)]
    attempts = [row for row in context.logged("attempt") if row.subject == failure.subject]
    cause = _cause(failure, reasons)
    layer = "a ForeignNode" if failure.subject.startswith("{ForeignNode") else failure.subject
    return Finding(
        code=CODE,
        engine=None,
        nodes=failure.nodes,
        launches=None,
        cost_ns=None,
        summary=f"The build failed: no implementation for {layer} (line {failure.line}){BECAUSE.get(cause, '')}",
        evidence=[_extent(context, failure), *(_reason(reason, attempts) for reason in reasons[:REASONS_SHOWN])],
        advice=_workspace_advice(reasons) if cause == "workspace" else ADVICE[cause],
    )


def _gives_reason(text: str) -> bool:
    return "Could not find any implementation" not in text and not text.startswith("Engine could not be")


def _cause(failure: LogLine, reasons: list[LogLine]) -> Cause:
    if not reasons:
        return "workspace" if "insufficient workspace" in failure.text else "not_logged"
    if any("NVRTC" in reason.text for reason in reasons):
        return "nvrtc"
    if all(reason.amount is not None or "insufficient" in reason.text for reason in reasons):
        return "workspace"
    if any(re.search("(?i)out ?of ?memory", reason.text) for reason in reasons):
        return "memory"
    return "other"


def _extent(context: Context, failure: LogLine) -> str:
    if len(failure.nodes) <= 1:
        return failure.subject
    first, last = context.write_nodes(None, failure.nodes[:1]), context.write_nodes(None, failure.nodes[-1:])
    extent = "the whole graph" if failure.whole_graph else f"at least {counted(len(failure.nodes), 'node')}"
    if failure.attention_blocks:
        extent += f", with {counted(failure.attention_blocks, 'attention block')}"
    return f"it spans {first} … {last}: {extent}"


def _reason(reason: LogLine, attempts: list[LogLine]) -> str:
    parts = []
    if precision := reason.detail:
        parts.append(precision if reason.amount is None else f"{precision} needs {size(reason.amount)}")
    tried_ns = next((attempt.amount for attempt in attempts if attempt.line >= reason.line), None)
    if tried_ns is not None:
        parts.append(f"tried for {duration(tried_ns)}")
    return ", ".join([*parts, quoted(reason.line, reason.text)])


def _workspace_advice(reasons: list[LogLine]) -> str:
    advice = "Raise the workspace"
    if needs := [reason.amount for reason in reasons if reason.amount is not None]:
        advice += f" to {math.ceil(min(needs) / MIB)} MiB at least"
        if max(needs) > min(needs):
            advice += f", or {math.ceil(max(needs) / MIB)} MiB for every precision"
    return f"{advice} (trtexec --memPoolSize=workspace:MiB), or remove the limit."


def _other_failure(context: Context) -> Finding:
    unparsed = context.logged("parse_failure")
    if unparsed:
        place = f"{unparsed[0].detail} node {context.write_nodes(None, [unparsed[0].subject])}"
        summary = f"The model could not be parsed, at {place.strip(' ')}"
        remedy = (
            "Fold constants (polygraphy surgeon sanitize --fold-constants), "
            "or export at an opset that this TensorRT supports."
        )
    else:
        summary = "The build failed"
        remedy = "--verbose shows more."
    errors = context.logged("parse_failure", "error", "gave_up")
    return Finding(
        code=CODE,
        engine=None,
        nodes=[row.subject for row in unparsed if row.subject],
        launches=None,
        cost_ns=None,
        summary=summary,
        evidence=[quoted(error.line, error.text) for error in errors[:ERRORS_SHOWN]],
        advice=f"The first error is usually the cause. {remedy}",
    )
