"""The limits that a good run deserves. They hold only what repeats from run to run and from build to build."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median, median_high

from traceq.budget import narrow
from traceq.budget.limits import KnownEngine, Limit
from traceq.budget.metrics import Metric
from traceq.common.units import UNITS, duration, unit_for
from traceq.diff import identity, variant_pairs
from traceq.diff.like import Like
from traceq.diff.reruns import Reruns
from traceq.results import median_of

HEADROOM = 0.10
MEAN_HEADROOM = 0.15  # a stray slow inference moves the mean
VANISHED = 0.5  # a run that takes less than this share of the time has lost most of its work
MIN_FOR_MEAN = 10  # inferences
# A variant is common if it has this share of the inferences, and this many.
COMMON_SHARE, COMMON_COUNT = 0.1, 2

LAUNCHES = "kernels, memcpys and memsets; a lost fusion raises it"
OVERHEAD = "copies and reformats"
TRANSFERS = "between host and device; a node that falls back to the CPU raises it"
CPU_NODES = "ONNX Runtime's nodes on the CPU, shape arithmetic aside"
IT_WAS = "it was "


@dataclass(frozen=True)
class Written:
    """A limit, as the keys of its table."""

    comment: str
    metric: str
    bounds: dict[str, int | str]
    selectors: dict[str, str] = field(default_factory=dict)  # with its stat and its variant


def for_engine(side: Reruns, name: str, earlier: KnownEngine | None) -> tuple[KnownEngine, list[Written]]:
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
    limits = list(_counts(side))
    if engine.steady != 0:
        limits += _times(side)
        for variant, place in variants.items():
            ns = _median_of_variant(side, place)
            limits.append(Written(_it_was(ns), "busy", {"max": _time(ns * (1 + HEADROOM))}, {"variant": variant}))
    return known, limits


def _counts(side: Reruns) -> Iterator[Written]:
    engines = [record.engine for record in side.records]
    if side.engine.launches is not None:
        limit = Limit(name="", metric="launches", selectors={"role": "overhead"})
        pairs = zip(side.runs, side.records, strict=True)
        overhead = median_high([Metric(limit, record, run.kernels).value("median") for run, record in pairs])
        yield Written(LAUNCHES, "launches", {"max": median_high([engine.launches or 0 for engine in engines])})
        yield Written(OVERHEAD, "launches", {"max": int(overhead)}, limit.selectors)
    if side.engine.transfers is not None:
        yield Written(TRANSFERS, "transfers", {"max": median_high([engine.transfers or 0 for engine in engines])})
    if side.engine.cpu_nodes is not None:
        yield Written(CPU_NODES, "cpu_nodes", {"max": max(engine.cpu_nodes or 0 for engine in engines)})


def _times(side: Reruns) -> Iterator[Written]:
    busy = side.engine.busy_ns
    if busy:
        metric, ns = "busy", side.median(lambda engine: median_of(engine.busy_ns))
    elif side.engine.span_ns:
        metric, ns = "span", side.median(lambda engine: median_of(engine.span_ns))
    else:
        metric, ns = "layer_time", side.median(lambda engine: engine.layer_time_ns)
    if not ns:
        return
    fastest = min([ns, *(variant.busy_ns[0] for variant in side.first.variants if variant.busy_ns)])
    yield Written(_it_was(ns), metric, {"min": _time(fastest * VANISHED), "max": _time(ns * (1 + HEADROOM))})
    mean = side.median(lambda engine: engine.busy_ns.mean if engine.busy_ns else None)
    if mean and busy and (busy.n or 0) >= MIN_FOR_MEAN:
        comment = f"{_it_was(mean)}; a slow minority raises the mean"
        yield Written(comment, "busy", {"max": _time(mean * (1 + MEAN_HEADROOM))}, {"stat": "mean"})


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


def _median_of_variant(side: Reruns, place: int) -> float:
    medians = []
    for record in side.records:
        likes = sorted({after for before, after in Like(side.first, record).variants.pairs if before == place})
        if likes:
            medians.append(median_of(narrow.to_variants(record, likes).engine.busy_ns) or 0)
    return median(medians)


def _it_was(ns: float) -> str:
    return IT_WAS + duration(ns).replace("µ", "u")


def _time(ns: float) -> str:
    unit = unit_for(ns)
    return f"{math.ceil(ns / UNITS[unit] * 10) / 10} {unit.replace('µ', 'u')}"
