"""Which variants of two runs of an engine have the same input. records/variant_marks.py lists what they go by."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from traceq.common.grouping import grouped
from traceq.records.engine import EngineRecord
from traceq.records.variant_marks import ALONE

MIN_AGREEMENT = 0.75  # of the kernels that two variants share and whose grids follow the input
MAX_KEPT = 0.5  # of a variant's kernels, if it is to pair by rank alone
MIN_REBUILT = 0.1  # of the kernels of two runs, those that only one has, where there are no marks to go by
FINGERPRINT_VERSION = "v1"
FINGERPRINT = re.compile(rf"{FINGERPRINT_VERSION} (-|[0-9a-f]+)( [\w.]+=\S+)*")
FINGERPRINT_LENGTH = 160
FINGERPRINT_SHAPES = 2

Pair = tuple[int, int]  # a variant's place in the base, and in the new run


@dataclass(frozen=True)
class VariantPairs:
    """Variants go by their places in the engines' `variants`."""

    pairs: list[Pair]  # a variant may be in several, if a build splits or merges them
    other_inputs: frozenset[int] = frozenset()  # new ones in no pair, whose input a file shows to be none of the base's


@dataclass(frozen=True)
class Marks:
    """A variant's marks, read."""

    grids: str
    marks: Sequence[str]

    @cached_property
    def shapes(self) -> list[str]:
        return [_shape_key(mark.removeprefix("shape=")) for mark in self.marks if mark.startswith("shape=")]

    @cached_property
    def ranks(self) -> set[str]:
        """Shapes say nothing of each other unless they are of as many inputs, with as many dimensions."""
        return {shape.partition(":")[0] for shape in self.shapes}

    @cached_property
    def facts(self) -> dict[str, str]:
        facts = dict(mark.partition("=")[::2] for mark in self.marks if not mark.startswith("k"))
        if "range" in facts:
            facts["range"] = _text_key(facts["range"])
        return facts

    @cached_property
    def kernels(self) -> dict[str, str]:
        return dict(mark.partition("=")[::2] for mark in self.marks if mark.startswith("k"))


Side = Sequence[Marks]
Keys = Callable[[Marks], Iterable[Hashable]]


def pair_variants(base: EngineRecord, new: EngineRecord) -> VariantPairs:
    if len(base.variants) == len(new.variants) == 1:
        return VariantPairs([(0, 0)])
    before, after = _marks_of(base), _marks_of(new)
    if not all(variant.marks for variant in (*before, *after)):
        return VariantPairs(_without_marks(base, new))
    pairs = _pairs(before, after)
    return VariantPairs(pairs, frozenset(_other_inputs(before, after) - {place for _, place in pairs}))


def fingerprint(record: EngineRecord, place: int) -> str:
    """A line of text by which a budget knows this variant again: its marks, with as many kernels as fit."""
    variant = Marks(record.variants[place].grids, record.variants[place].marks)
    facts = dict(variant.facts)
    if len(record.variants) == 1:
        facts["rank"] = ALONE
    words = [FINGERPRINT_VERSION, variant.grids or "-"]
    words += [f"shape={shape}" for shape in variant.shapes[:FINGERPRINT_SHAPES]]
    words += [f"{key}={facts[key]}" for key in ("work", "code", "rank", "range", "in", "out", "copied") if key in facts]
    line = " ".join(words)
    for key, grids in variant.kernels.items():
        if len(longer := f"{line} {key}={grids}") > FINGERPRINT_LENGTH:
            break
        line = longer
    return line


def find_variants(fingerprints: Mapping[str, str], record: EngineRecord) -> dict[str, list[int]]:
    """For each of a budget's names, the variants that its fingerprint stands for. Malformed text finds none."""
    found: dict[str, list[int]] = {name: [] for name in fingerprints}
    well_formed = (name for name, text in fingerprints.items() if FINGERPRINT.fullmatch(text))
    names = grouped(well_formed, fingerprints.__getitem__)
    written = [Marks(grids.strip("-"), marks) for _, grids, *marks in map(str.split, names)]
    holders = list(names.values())
    for line, place in _pairs(written, _marks_of(record)):
        for name in holders[line]:
            found[name].append(place)
    return found


def _marks_of(record: EngineRecord) -> list[Marks]:
    return [Marks(variant.grids, variant.marks) for variant in record.variants]


def _text_key(text: str) -> str:
    """Short, and the same whether a fingerprint or a mark is given."""
    return text if re.fullmatch("#[0-9a-f]{8}", text) else "#" + hashlib.md5(ascii(text).encode()).hexdigest()[:8]


def _shape_key(shape: str) -> str:
    """The number of inputs and of their dimensions, and a digest: "2.6:#9f0e41c7"."""
    if ":" in shape:
        return shape
    inputs = shape.count(",") + 1
    return f"{inputs}.{inputs + shape.count('x')}:{_text_key(shape)}"


def _pairs(base: Side, new: Side) -> list[Pair]:
    """From the surest evidence to the least. Each kind speaks only for variants that no surer kind has paired."""
    if len(base) == len(new) == 1 and base[0].facts.get("rank") == ALONE:
        return [(0, 0)]
    pairs: set[Pair] = set()
    for evidence in (_by_shape, _by_work, _by_grids, _by_transfers, _by_kernels, _by_hints, _by_rank):
        taken_base, taken_new = {a for a, _ in pairs}, {b for _, b in pairs}
        if len(taken_base) == len(base) and len(taken_new) == len(new):
            break
        # Only what shows the input itself can show that a build has split a variant, or merged two.
        may_share = evidence in (_by_shape, _by_transfers)
        for a, b in evidence(base, new):
            is_free = (a not in taken_base, b not in taken_new)
            if (all(is_free) or (may_share and any(is_free))) and not _shapes_differ(base[a], new[b]):
                pairs.add((a, b))
    return sorted(pairs)


def _groups(base: Side, new: Side, keys: Keys) -> list[tuple[list[int], list[int]]]:
    """The variants of each side that have a key. A key that several have on both sides tells nothing."""
    groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, variants in enumerate((base, new)):
        for place, variant in enumerate(variants):
            for key in filter(None, keys(variant)):
                groups[key][side].append(place)
    return [group for group in groups.values() if min(map(len, group)) == 1]


def _sharing(base: Side, new: Side, keys: Keys) -> list[Pair]:
    return [pair for before, after in _groups(base, new, keys) for pair in product(before, after)]


def _one_to_one(base: Side, new: Side, keys: Keys) -> set[Pair]:
    return {(before[0], after[0]) for before, after in _groups(base, new, keys) if len(before) == len(after)}


def _shapes_differ(a: Marks, b: Marks) -> bool:
    return bool(a.ranks & b.ranks) and set(a.shapes).isdisjoint(b.shapes) and not _same(a, b, "work")


def _same(a: Marks, b: Marks, key: str) -> bool:
    return key in a.facts and a.facts[key] == b.facts.get(key)


def _by_shape(base: Side, new: Side) -> list[Pair]:
    return _sharing(base, new, lambda variant: variant.shapes)


def _by_work(base: Side, new: Side) -> list[Pair]:
    return _sharing(base, new, lambda variant: [variant.facts.get("work")])


def _by_grids(base: Side, new: Side) -> list[Pair]:
    return _sharing(base, new, lambda variant: [variant.grids])


def _follows_input(base: Side, new: Side, key: str) -> bool:
    """Whether this fact tells variants apart, wherever there are several."""
    sides = [{variant.facts.get(key) for variant in side} - {None} for side in (base, new) if len(side) > 1]
    return bool(sides) and all(len(values) > 1 for values in sides)


def _by_transfers(base: Side, new: Side) -> Iterator[Pair]:
    """Among variants with one upload, those with the same kernels differ in an input that stays on the device."""
    if not _follows_input(base, new, "in"):
        return

    def transfers(variant: Marks) -> list[Hashable]:
        return [(variant.facts["in"], variant.facts.get("out"))] if "in" in variant.facts else []

    for before, after in _groups(base, new, transfers):
        for a, b in product(before, after):
            if len(before) == len(after) or not _same(base[a], new[b], "code"):
                yield a, b


def _input_dependent_kernels(base: Side, new: Side) -> set[str]:
    """The kernels that both builds launch as often, with grids that follow the input."""
    sides = []
    for side in (base, new):
        grids = defaultdict(set)
        for variant in side:
            for key, value in variant.kernels.items():
                grids[key].add(value)
        sides.append(grids)
    return {key for key in sides[0].keys() & sides[1].keys() if max(len(grids[key]) for grids in sides) > 1}


def _by_kernels(base: Side, new: Side) -> Iterator[Pair]:
    """The very same kernels at other grids are one build at another shape, however many grids agree."""
    dependent = _input_dependent_kernels(base, new)

    def keys(variant: Marks) -> list[Hashable]:
        marks = [mark for mark in variant.kernels.items() if mark[0] in dependent]
        return [*marks, frozenset(marks)]

    for a, b in _one_to_one(base, new, keys):
        shared = base[a].kernels.keys() & new[b].kernels.keys() & dependent
        agreeing = sum(base[a].kernels[key] == new[b].kernels[key] for key in shared)
        if agreeing >= MIN_AGREEMENT * len(shared) and not _same(base[a], new[b], "code"):
            yield a, b


def _by_hints(base: Side, new: Side) -> Iterator[Pair]:
    """Other inputs may have the same range, download or copies, so these count only where the kernels changed."""
    hints = [key for key in ("range", "out", "copied") if _follows_input(base, new, key)][:1]
    for a, b in _one_to_one(base, new, lambda variant: [variant.facts.get(key) for key in hints]):
        if not _same(base[a], new[b], "code") and not _differ(base[a], new[b], "in"):
            yield a, b


def _differ(a: Marks, b: Marks, key: str) -> bool:
    return key in a.facts and key in b.facts and a.facts[key] != b.facts[key]


def _by_rank(base: Side, new: Side) -> Iterator[Pair]:
    """As many variants in the same order of size, of a build so different that nothing else is left to go by."""
    dependent = _input_dependent_kernels(base, new)
    for a, b in _one_to_one(base, new, lambda variant: [variant.facts.get("rank")]):
        before, after = ({key.partition(".")[0] for key in variant.kernels} for variant in (base[a], new[b]))
        rebuilt = len(before & after) < MAX_KEPT * min(len(before), len(after))
        comparable = base[a].kernels.keys() & new[b].kernels.keys() & dependent
        if rebuilt and not comparable and not any(_differ(base[a], new[b], key) for key in ("in", "out")):
            yield a, b


def _other_inputs(base: Side, new: Side) -> set[int]:
    """The new variants whose shapes, or else whose transfers, differ from those of every variant of the base."""
    if not base:
        return set()
    shapes = {shape for variant in base for shape in variant.shapes}
    ranks = set.intersection(*(variant.ranks for variant in base))
    sizes = {key: {variant.facts.get(key) for variant in base} for key in ("in", "out")}

    def is_other(variant: Marks) -> bool:
        if variant.ranks & ranks:
            return shapes.isdisjoint(variant.shapes)
        shown = [key for key in sizes if key in variant.facts and None not in sizes[key]]
        return any(variant.facts[key] not in sizes[key] for key in shown)

    return {place for place, variant in enumerate(new) if is_other(variant)}


def _without_marks(base: EngineRecord, new: EngineRecord) -> list[Pair]:
    """A baseline of format 1 has only digests of grids. Another build's variants cost in the same order."""
    before, after = ([Marks(variant.grids or "none", ()) for variant in record.variants] for record in (base, new))
    if {variant.grids for variant in before} & {variant.grids for variant in after}:
        return sorted(_by_grids(before, after))
    a, b = ({step.name for step in record.steps if step.kind == "kernel"} for record in (base, new))
    if len(before) != len(after) or len(a ^ b) <= MIN_REBUILT * len(a | b):
        return []
    return sorted(zip(_by_cost(base), _by_cost(new), strict=True))


def _by_cost(record: EngineRecord) -> list[int]:
    return sorted(range(len(record.variants)), key=lambda place: record.variants[place].cost_ns)
