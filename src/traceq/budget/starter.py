"""The limits that a good run deserves. They hold only what repeats from run to run and from build to build."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from statistics import median_high

from traceq.budget import narrow
from traceq.budget.limits import KnownEngine, Limit
from traceq.budget.metrics import Metric
from traceq.common.units import UNITS, duration, unit_for
from traceq.diff import identity, variant_pairs
from traceq.diff.like import LikeForLike
from traceq.diff.reruns import Reruns

HEADROOM = 0.10
MEAN_HEADROOM = 0.15  # a stray slow inference moves the mean
MIN_TIME_SHARE = 0.5  # a run that takes less than this share of the time has lost most of its work
MIN_FOR_MEAN = 10  # inferences
# A variant is common if it has this share of the inferences, and this many.
COMMON_SHARE, COMMON_COUNT = 0.1, 2
MIN_COVERED = 0.9  # of the inferences, by the common variants

LAUNCHES = "kernels, memcpys and memsets; a lost fusion raises it"
OVERHEAD = "copies and reformats"
TRANSFERS = "between host and device; a node that falls back to the CPU raises it"
CPU_NODES = "ONNX Runtime's nodes on the CPU, shape arithmetic aside"
IT_WAS = "it was "


@dataclass(frozen=True)
class WrittenLimit:
    """A limit, as the keys of its table."""

    comment: str
    metric: str
    bounds: dict[str, int | str]
    selectors: dict[str, str] = field(default_factory=dict)  # with its stat and its variant


def for_engine(side: Reruns, name: str, earlier: KnownEngine | None) -> tuple[KnownEngine, list[WrittenLimit]]:
    """`earlier` is the engine as the budget knew it, whose variants keep their names."""
    first, engine = side.first, side.engine
    variants = _common_variants(side, earlier)
    known = KnownEngine(
        name=name,
        fingerprint=identity.fingerprint(first),
        gpu=engine.gpu,
        cuda_graph=None if engine.mode is None else engine.mode != "eager",
        variants={name: variant_pairs.fingerprint(first, place) for name, place in variants.items()},
    )
    limits = list(_count_limits(side))
    if engine.steady != 0:
        limits += _time_limits(side, variants)
    return known, limits


def _count_limits(side: Reruns) -> Iterator[WrittenLimit]:
    engines = [record.engine for record in side.records]
    if side.engine.launches is not None:
        limit = Limit(name="", metric="launches", selectors={"role": "overhead"})
        pairs = zip(side.runs, side.records, strict=True)
        overhead = median_high([Metric(limit, record, run.kernels).value("median") for run, record in pairs])
        yield WrittenLimit(LAUNCHES, "launches", {"max": median_high([engine.launches or 0 for engine in engines])})
        yield WrittenLimit(OVERHEAD, "launches", {"max": int(overhead)}, limit.selectors)
    if side.engine.transfers is not None:
        yield WrittenLimit(TRANSFERS, "transfers", {"max": median_high([engine.transfers or 0 for engine in engines])})
    if side.engine.cpu_nodes is not None:
        yield WrittenLimit(CPU_NODES, "cpu_nodes", {"max": max(engine.cpu_nodes or 0 for engine in engines)})


def _time_limits(side: Reruns, common: dict[str, int]) -> Iterator[WrittenLimit]:
    engine, variants = side.engine, side.first.variants
    if not engine.busy_ns and not engine.span_ns:
        if ns := side.median(lambda engine: engine.layer_time_ns):
            yield WrittenLimit(_it_was(ns), "layer_time", _bounds(ns, ns))
        return
    metric = "busy" if engine.busy_ns else "span"
    if not (ns := _figure(side, metric, "median")):
        return
    narrowed = {name: _only_variant(side, place) for name, place in common.items()}
    medians = {name: _figure(variant, metric, "median") for name, variant in narrowed.items()}
    fastest = min([ns, *(variant.busy_ns[0] for variant in variants if variant.busy_ns)])
    guarded = sum(variants[place].inferences for place in common.values())
    if common and guarded >= MIN_COVERED * sum(variant.inferences for variant in variants):
        # Each variant has limits of its own, so the mix of them is free to change.
        slowest = max(ns, *medians.values())
        yield WrittenLimit(f"{_it_was(slowest)} for the slowest variant", metric, _bounds(fastest, slowest))
    else:
        yield WrittenLimit(_it_was(ns), metric, _bounds(fastest, ns))
        yield from _mean_limit(side, metric, {})
    for name, variant in narrowed.items():
        most = _time_text(medians[name] * (1 + HEADROOM))
        yield WrittenLimit(_it_was(medians[name]), metric, {"max": most}, {"variant": name})
        yield from _mean_limit(variant, metric, {"variant": name})


def _bounds(fastest: float, usual: float) -> dict[str, int | str]:
    return {"min": _time_text(fastest * MIN_TIME_SHARE), "max": _time_text(usual * (1 + HEADROOM))}


def _mean_limit(side: Reruns, metric: str, selectors: dict[str, str]) -> Iterator[WrittenLimit]:
    """Only of what a trace shows: trtexec's own mean holds the machine's hiccups."""
    if side.engine.mode and (side.engine.steady or 0) >= MIN_FOR_MEAN:
        mean = _figure(side, metric, "mean")
        comment = f"{_it_was(mean)}; a slow minority raises the mean"
        most = _time_text(mean * (1 + MEAN_HEADROOM))
        yield WrittenLimit(comment, metric, {"max": most}, {"stat": "mean", **selectors})


def _figure(side: Reruns, metric: str, stat: str) -> int:
    return side.median(lambda engine: getattr(getattr(engine, f"{metric}_ns"), stat, None)) or 0


def _common_variants(side: Reruns, earlier: KnownEngine | None) -> dict[str, int]:
    """Their places in the first run, by name."""
    first = side.first
    if len(first.variants) < 2 or not first.engine.busy_ns:
        return {}
    found = variant_pairs.find_variants(earlier.variants, first) if earlier else {}
    old_names = {place: name for name, places in found.items() for place in places[:1]}
    enough = max(COMMON_COUNT, COMMON_SHARE * sum(variant.inferences for variant in first.variants))
    common: dict[str, int] = {}
    for place, variant in enumerate(first.variants):
        if variant.inferences >= enough and variant.name:
            name = old_names.get(place, variant.name)
            taken = name in common or (place not in old_names and name in old_names.values())
            common[f"{name} ({place + 1})" if taken else name] = place
    return common


def _only_variant(side: Reruns, place: int) -> Reruns:
    records = []
    for record in side.records:
        pairs = LikeForLike(side.first, record).variants.pairs
        if likes := sorted({after for before, after in pairs if before == place}):
            records.append(narrow.to_variants(record, likes))
    return replace(side, records=tuple(records))


def _it_was(ns: float) -> str:
    return IT_WAS + duration(ns).replace("µ", "u")


def _time_text(ns: float) -> str:
    unit = unit_for(ns)
    return f"{math.ceil(ns / UNITS[unit] * 10) / 10} {unit.replace('µ', 'u')}"
