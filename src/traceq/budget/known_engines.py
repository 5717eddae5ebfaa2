"""The engines that a budget was written from, found again in a run."""

from collections.abc import Iterator
from functools import partial

from traceq.budget.limits import Budget, KnownEngine
from traceq.common.units import duration
from traceq.diff.identity import find_engines
from traceq.diff.reruns import Reruns
from traceq.errors import InputError
from traceq.results import LimitResult, Pair, median_of

ACCEPT = "if that is intended, run traceq budget --update"


def find(budget: Budget, engines: list[Reruns]) -> dict[int, KnownEngine]:
    """By the engine's number in the run."""
    if not budget.engines:
        return {}
    try:
        found = find_engines([known.fingerprint for known in budget.engines], [item.first for item in engines])
    except ValueError:
        raise InputError(budget.path, "an engine's fingerprint is damaged; restore it, or delete its table") from None
    return {record.engine.id: known for known, record in zip(budget.engines, found, strict=True) if record}


def problems(budget: Budget, engines: list[Reruns], found: dict[int, KnownEngine], runs: Pair) -> Iterator[LimitResult]:
    """A written budget vouches for its own engines, all of them, run in the same way."""
    if not budget.engines or not engines:
        return
    problem = partial(LimitResult, metric="engine", unit="count", level="error", verdict="unknown", runs=runs)
    names = {known.name for known in found.values()}
    for known in budget.engines:
        if known.name not in names:
            yield problem(name=f"engine {known.name}", reason=f"the run has no engine like this one; {ACCEPT}")
    for engine in (item.engine for item in engines):
        if engine.id not in found:
            reason = f"the budget was not written for it; {ACCEPT}"
            yield problem(name="a further engine", engine=engine.id, reason=reason)
        elif found[engine.id].cuda_graph and engine.mode == "eager":
            span = duration(median_of(engine.span_ns))
            reason = f"the engine no longer replays a CUDA graph, and its span is {span}; {ACCEPT}"
            yield problem(name="CUDA graph", engine=engine.id, verdict="fail", reason=reason)
