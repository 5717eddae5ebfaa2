"""What to compare with what: which engines are the same one, and which of their variants are alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from traceq.diff.changes import plain_name
from traceq.records.engine import EngineRecord
from traceq.records.samples import VariantCost
from traceq.records.steps import StepRecord
from traceq.results import Note

ALIKE = 0.05  # variants this close in cost can stand for each other


@dataclass
class Side:
    """One run's figures, for the mix of variants that the two have in common."""

    steps: Sequence[StepRecord]
    cost_ns: float | None
    spread_ns: float
    span_ns: float | None
    mixed: bool = False  # the run has several variants
    left_out: int = 0  # inferences of variants that the other run lacks


def engine_pairs(base: Sequence[EngineRecord], new: Sequence[EngineRecord]) -> list[tuple[EngineRecord, EngineRecord]]:
    """Numbers follow the order of first launch, which can change: go by what the engines run."""
    if len(base) == len(new) == 1:
        return [(base[0], new[0])]
    marks = {id(each): _marks(each) for each in (*base, *new)}
    scored = [
        (len(marks[id(a)] & marks[id(b)]) / max(1, len(marks[id(a)] | marks[id(b)])), a, b) for a in base for b in new
    ]
    pairs, taken = [], set[int]()
    for score, a, b in sorted(scored, key=lambda each: (-each[0], abs(each[1].engine.id - each[2].engine.id))):
        if score > 0.1 and not {id(a), id(b)} & taken:
            pairs.append((a, b))
            taken |= {id(a), id(b)}
    return sorted(pairs, key=lambda pair: pair[0].engine.id)


def other_model_warning(base: EngineRecord, new: EngineRecord) -> list[Note]:
    """A warning if the two seem to be of different models."""
    a, b = _nodes(base), _nodes(new)
    if min(len(a), len(b)) < 5 or len(a & b) >= 0.1 * min(len(a), len(b)):
        return []
    message = "The two runs share hardly any node: they are of different models, or the nodes were renamed."
    return [Note("other-model", message)]


def _nodes(record: EngineRecord) -> set[str]:
    return {plain_name(node) for step in record.steps for node in step.match.nodes}


def _marks(record: EngineRecord) -> set[str]:
    return _nodes(record) | {step.short_name for step in record.steps} or {"no steps"}


def sides(base: EngineRecord, new: EngineRecord) -> tuple[Side, Side, bool]:
    """Also whether the variants could be matched. Both sides are weighted by the base's mix."""
    pairs = _shape_pairs(base.variants, new.variants)
    if not pairs:
        costs = [[shape.cost_ns for shape in each.variants] for each in (base, new)]
        uniform = all(max(each) <= min(each) * (1 + ALIKE) for each in costs if each)
        return _whole(base), _whole(new), uniform
    weights = [a.inferences / sum(each.inferences for each, _ in pairs) for a, _ in pairs]
    return _mixed(base, [a for a, _ in pairs], weights), _mixed(new, [b for _, b in pairs], weights), True


def _shape_pairs(base: Sequence[VariantCost], new: Sequence[VariantCost]) -> list[tuple[VariantCost, VariantCost]]:
    by_grids = {shape.grids: shape for shape in reversed(new)}
    pairs = [(shape, by_grids[shape.grids]) for shape in base if shape.grids in by_grids]
    if any(
        2 * sum(pair[side].inferences for pair in pairs) > sum(s.inferences for s in run)
        for side, run in enumerate((base, new))
    ):
        shared = {shape.grids for shape, _ in pairs}
        gone, added = ([shape for shape in run if shape.grids not in shared] for run in (base, new))
        if gone and added and len(gone) == len(added):  # these shapes run other kernels now
            return pairs + _by_cost(gone, added)
        costliest = max(shape.cost_ns for shape in base) * (1 + ALIKE)
        return [] if gone and any(shape.cost_ns > costliest for shape in added) else pairs
    return _by_cost(base, new) if len(base) == len(new) else []


def _by_cost(base: Sequence[VariantCost], new: Sequence[VariantCost]) -> list[tuple[VariantCost, VariantCost]]:
    """Another build has other grids, but its shapes cost in the same order."""
    return list(zip(*(sorted(run, key=lambda shape: shape.cost_ns) for run in (base, new)), strict=True))


def _whole(record: EngineRecord) -> Side:
    total = sum(shape.inferences for shape in record.variants)
    if not total:
        return Side(record.steps, None, 0, record.engine.span_ns.median if record.engine.span_ns else None)
    return replace(
        _mixed(record, record.variants, [shape.inferences / total for shape in record.variants]), steps=record.steps
    )


def _mixed(record: EngineRecord, shapes: Sequence[VariantCost], weights: list[float]) -> Side:
    def mean(values: list[int]) -> float:
        return sum(value * weight for value, weight in zip(values, weights, strict=True))

    steps: Sequence[StepRecord] = record.steps
    if shapes[0].own_ns:
        columns = [[shape.own_ns[at] for shape in shapes] for at in range(len(steps))]
        steps = [
            replace(
                step,
                timing=replace(
                    step.timing, own_ns=round(mean(times)), typical=mean([time > 0 for time in times]) > 0.5
                ),
            )
            for step, times in zip(steps, columns, strict=True)
        ]
    cost, spread, span = (
        mean([getattr(shape, name) for shape in shapes]) for name in ("cost_ns", "spread_ns", "span_ns")
    )
    left_out = sum(shape.inferences for shape in record.variants) - sum(shape.inferences for shape in shapes)
    return Side(steps, cost, spread, span, len(record.variants) > 1, left_out)
