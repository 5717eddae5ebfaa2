"""Which variants of two runs of an engine have the same input."""

from collections.abc import Mapping
from dataclasses import dataclass

from traceq.diff.pairing import _shape_pairs
from traceq.records.engine import EngineRecord


@dataclass(frozen=True)
class VariantPairs:
    """Variants go by their places in the engines' `variants`."""

    pairs: list[tuple[int, int]]  # base and new; a variant may be in several, if a build splits or merges them
    other_inputs: frozenset[int] = frozenset()  # new ones in no pair, whose input a file shows to be none of the base's


def pair_variants(base: EngineRecord, new: EngineRecord) -> VariantPairs:
    found = _shape_pairs(base.variants, new.variants)
    return VariantPairs([(base.variants.index(a), new.variants.index(b)) for a, b in found])


def fingerprint(record: EngineRecord, place: int) -> str:
    """A line of text by which a budget knows this variant again."""
    return record.variants[place].grids


def find_variants(fingerprints: Mapping[str, str], record: EngineRecord) -> dict[str, list[int]]:
    """For each of a budget's names, the variants that its fingerprint stands for. Malformed text finds none."""
    return {
        name: [place for place, variant in enumerate(record.variants) if variant.grids == text]
        for name, text in fingerprints.items()
    }
