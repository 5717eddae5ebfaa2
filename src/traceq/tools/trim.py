"""A small export to share: the first inferences of each engine, and nothing about the machine or its programs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from traceq.common.files import Scratch, replacing
from traceq.errors import InputError
from traceq.pipeline import load_timeline, scope, warmup
from traceq.pipeline.inputs import gather
from traceq.records.events import THREAD_MASK, Array, take
from traceq.records.facts import TraceFile
from traceq.records.options import Options, Warmup
from traceq.records.scope import CarriedGap
from traceq.timeline.arrays import occurrence, pick
from traceq.timeline.build import Timeline
from traceq.timeline.cycles import MIN_SHORT_REPEATS
from traceq.timeline.markers import Source
from traceq.tools import trim_export

WITHOUT_INFERENCES = 100  # launches kept for each inference asked for


def trim(path: Path, target: Path, count: int, options: Options) -> int:
    """Gives the number of inferences kept."""
    with Scratch() as scratch:
        inputs = gather([path], options, scratch)
        if (trace := inputs.one(TraceFile, "trace")) is None:
            raise InputError(path, "only a trace can be trimmed")
        with (
            replacing(target, [fact.path for fact in inputs.facts]) as partial,
            load_timeline.databases(trace, options, scratch, halves=False) as (db,),
        ):
            if "StringIds" not in db.tables:
                raise InputError(path, "only a trace of Nsight Systems can be trimmed")
            timeline = load_timeline.timeline_of(TraceFile(trace.path, "sqlite", db.path), None, options, scratch)
            assert timeline is not None
            options.progress(f"Writing {target.name}")
            kept = _first(timeline, count, options.engine, path)
            trim_export.write(db, partial, _excerpt(timeline, kept, count, Warmup.parse(options.warmup)), target)
    return int(kept.sum())


def _first(timeline: Timeline, count: int, engine: str | None, path: Path) -> Array:
    table = timeline.inferences
    # What shows that an inference is damaged is not copied, so it would pass for a whole one.
    usable = np.flatnonzero(warmup.usable(table))
    order = usable[np.argsort(table["start_ns"][usable], kind="stable")]
    rank = np.full(len(table["engine"]), np.iinfo(np.int64).max)
    rank[order] = occurrence(table["engine"][order])
    # Without markers, it takes a few repeats to find the inferences again.
    kept: Array = rank < np.where(table["source"] == Source.CYCLE, max(count, MIN_SHORT_REPEATS), count)
    if engine is not None:
        kept &= table["engine"] == (int(engine) if engine.isdecimal() else -1)
        if not kept.any():
            raise InputError(path, f"it has no engine numbered {engine}")
    return kept


def _excerpt(timeline: Timeline, kept: Array, count: int, cold: Warmup) -> trim_export.Excerpt:
    events, table = timeline.events, timeline.inferences
    if len(kept):
        chosen, first = take(events, pick(kept, events["inference"])), take(table, kept)
        windows = _rows(first["thread"], first["call_ns"], first["call_ns"] + first["host_ns"])
    else:
        chosen = take(events, np.argsort(events["start"])[: count * WITHOUT_INFERENCES])
        windows = _rows(chosen["thread"], chosen["call"], chosen["call"])
    return trim_export.Excerpt(
        events=_rows(chosen["thread"] & ~THREAD_MASK, chosen["start"], chosen["end"]),
        windows=windows,
        inferences=_rows(table["thread"], table["call_ns"]),
        gaps=_gaps(timeline, kept, cold),
        lost_events=timeline.lost_events,
    )


def _gaps(timeline: Timeline, kept: Array, cold: Warmup) -> list[CarriedGap]:
    """Each kept inference carries its engine's gaps, since a --range or a profile may group them otherwise."""
    scopes, table = scope.of_engines(timeline, cold), take(timeline.inferences, kept)
    return [
        CarriedGap(process, start, gap.kind, gap.ns, gap.inferences, scopes[engine].measured_ns)
        for engine, process, start in _rows(table["engine"], table["thread"] & ~THREAD_MASK, table["start_ns"])
        for gap in scopes[engine].gaps
    ]


def _rows(*columns: Array) -> Sequence[Sequence[int]]:
    rows: list[list[int]] = np.column_stack(columns).tolist()
    return rows
