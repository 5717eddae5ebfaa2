"""The engines that a budget was written from, found again in a run."""

from collections.abc import Iterator
from dataclasses import dataclass

from traceq.budget.limits import Budget, KnownEngine
from traceq.common.units import duration
from traceq.diff.identity import find_engines
from traceq.diff.reruns import Reruns
from traceq.errors import InputError
from traceq.results import CheckVerdict, median_of

ACCEPT = "if that is intended, run traceq budget --update"


@dataclass(frozen=True)
class Problem:
    name: str
    engine: int | None
    verdict: CheckVerdict
    reason: str


def find(budget: Budget, engines: list[Reruns]) -> dict[int, KnownEngine]:
    """By the engine's number in the run."""
    if not budget.engines:
        return {}
    try:
        found = find_engines([known.fingerprint for known in budget.engines], [item.first for item in engines])
    except ValueError:
        raise InputError(budget.path, "an engine's fingerprint is damaged; restore it, or delete its table") from None
    return {record.engine.id: known for known, record in zip(budget.engines, found, strict=True) if record}


def problems(budget: Budget, engines: list[Reruns], found: dict[int, KnownEngine]) -> Iterator[Problem]:
    """A written budget vouches for its own engines, all of them, run in the same way."""
    if not budget.engines or not engines:
        return
    names = {known.name for known in found.values()}
    for known in budget.engines:
        if known.name not in names:
            yield Problem(f"engine {known.name}", None, "unknown", f"the run has no engine like this one; {ACCEPT}")
    for engine in (item.engine for item in engines):
        if engine.id not in found:
            yield Problem("a further engine", engine.id, "unknown", f"the budget was not written for it; {ACCEPT}")
        elif found[engine.id].cuda_graph and engine.mode == "eager":
            span = duration(median_of(engine.span_ns))
            reason = f"the engine no longer replays a CUDA graph, and its span is {span}; {ACCEPT}"
            yield Problem("CUDA graph", engine.id, "fail", reason)
