"""Compares like with like: two runs of an engine, variant by variant, in the base's proportions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from traceq.diff.variant_pairs import VariantPairs, pair_variants
from traceq.records.engine import UNLISTED, EngineRecord
from traceq.records.steps import StepRecord
from traceq.results import median_of

MIX_TOLERANCE = 0.05  # of the inferences

Weights = dict[int, float]  # by a variant's place; they add up to 1


@dataclass(frozen=True)
class Mix:
    """One run's figures for a mix of its variants."""

    record: EngineRecord  # whose steps have their mean times in this mix
    cost_ns: float | None
    spread_ns: float
    span_ns: float | None


@dataclass(frozen=True, eq=False)
class LikeForLike:
    base: EngineRecord
    new: EngineRecord

    @property
    def by_variant(self) -> bool:
        """Profiles, and graphs traced whole, show no variants."""
        return bool(self.base.variants and self.new.variants)

    @property
    def has_several(self) -> bool:
        return self.by_variant and max(len(self.base.variants), len(self.new.variants)) > 1

    @property
    def shares_no_variant(self) -> bool:
        return self.by_variant and not self.variants.pairs

    @cached_property
    def variants(self) -> VariantPairs:
        if not self.by_variant:
            return VariantPairs([])
        found = pair_variants(self.base, self.new)
        return replace(found, pairs=found.pairs + _with_unlisted(self.base, self.new, found))

    @cached_property
    def mixes(self) -> tuple[Mix, Mix]:
        """The base's and the new run's. With no variant in common, each is its own whole run."""
        if not self.variants.pairs:
            return whole(self.base), whole(self.new)
        counterparts: Counter[int] = Counter()  # the new inferences that are like each variant of the base
        for before, after in self.variants.pairs:
            counterparts[before] += self.new.variants[after].inferences
        base_weights = shares(self.base, list(counterparts))
        new_weights: Weights = {}
        for before, after in self.variants.pairs:
            share = self.new.variants[after].inferences / counterparts[before]
            new_weights[after] = new_weights.get(after, 0) + base_weights[before] * share
        return mixed(self.base, base_weights), mixed(self.new, new_weights)


def _with_unlisted(base: EngineRecord, new: EngineRecord, found: VariantPairs) -> list[tuple[int, int]]:
    """If a run has all that a baseline lists, and as much besides as the baseline had, those are its unlisted ones."""
    last = len(base.variants) - 1
    if base.variants[last].grids != UNLISTED or {before for before, _ in found.pairs} != set(range(last)):
        return []
    rest = sorted(set(range(len(new.variants))) - {after for _, after in found.pairs})
    in_new = shares(new, range(len(new.variants)))
    difference = sum(in_new[place] for place in rest) - shares(base, range(last + 1))[last]
    return [(last, place) for place in rest] if abs(difference) <= MIX_TOLERANCE else []


def shares(record: EngineRecord, places: Sequence[int]) -> Weights:
    total = sum(record.variants[place].inferences for place in places)
    return {place: record.variants[place].inferences / total for place in places}


def whole(record: EngineRecord) -> Mix:
    if not record.variants:
        return Mix(record, None, 0, median_of(record.engine.span_ns))
    return replace(mixed(record, shares(record, range(len(record.variants)))), record=record)


def mixed(record: EngineRecord, weights: Weights) -> Mix:
    variants, factors = [record.variants[place] for place in weights], np.array(list(weights.values()))
    cost, spread, span = factors @ np.array([(item.cost_ns, item.spread_ns, item.span_ns) for item in variants])
    if variants[0].own_ns:
        times = np.array([variant.own_ns for variant in variants])
        steps = map(_retimed, record.steps, factors @ times, factors @ (times > 0))
        record = replace(record, steps=tuple(steps))
    return Mix(record, float(cost), float(spread), float(span))


def _retimed(step: StepRecord, own_ns: float, share_of_inferences: float) -> StepRecord:
    return replace(step, timing=replace(step.timing, own_ns=round(own_ns), typical=bool(share_of_inferences > 0.5)))
