"""An engine as if it had run only some of its variants, for a limit that selects them."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low

import numpy as np

from traceq.diff import like
from traceq.records.engine import EngineRecord, StoredSamples
from traceq.records.samples import Samples
from traceq.results import Engine, Stats


def to_variants(record: EngineRecord, places: Sequence[int]) -> EngineRecord:
    if len(places) == len(record.variants):
        return record
    mix = like.mixed(record, like.shares(record, places))
    variants = tuple(record.variants[place] for place in places)
    count = sum(variant.inferences for variant in variants)
    engine = replace(record.engine, steady=count if record.engine.steady else 0)
    if isinstance(record.samples, Samples):
        return _of_trace(replace(mix.record, engine=engine), record.samples, places)

    steps = mix.record.steps
    busy = sum(step.timing.ns for step in steps)
    lone_median = median_low(variants[0].busy_ns) if len(variants) == 1 and variants[0].busy_ns else None
    if engine.mode is None:  # a profile, whose variants have only the host's times
        engine = replace(engine, host_ns=Stats(count, None, round(mix.cost_ns or 0)))
    else:
        engine = replace(
            engine,
            launches=sum(step.timing.typical for step in steps),
            transfers=None,
            busy_ns=Stats(count, busy, lone_median or busy),
            span_ns=Stats(count, None, round(mix.span_ns or 0)),
            period_ns=None,
        )
    samples = StoredSamples(variants, {step.number: step.timing.own_ns for step in steps})
    return replace(mix.record, engine=engine, samples=samples)


def _of_trace(record: EngineRecord, samples: Samples, places: Sequence[int]) -> EngineRecord:
    table = samples.tables.inferences
    rows = np.concatenate([samples.variant_inferences[place] for place in places])
    chosen = np.zeros(len(table["engine"]), np.int8)
    chosen[rows] = 1
    tables = replace(samples.tables, inferences={**table, "in_statistics": chosen, "gives_steps": chosen})

    def stats(column: str) -> Stats | None:
        values = table[column][rows]
        return Stats.of(values[values >= 0].tolist())

    engine: Engine = replace(
        record.engine,
        launches=median_low(table["launches"][rows].tolist()),
        transfers=median_low(table["transfers"][rows].tolist()),
        busy_ns=stats("busy_ns"),
        span_ns=stats("span_ns"),
        period_ns=stats("period_ns"),
    )
    return replace(record, engine=engine, samples=replace(samples, tables=tables))
