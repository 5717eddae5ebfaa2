"""From a trace file of any format to its timeline, through the cache."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa

from traceq.common import globs
from traceq.common.files import Scratch
from traceq.errors import InputError
from traceq.records.events import GpuEvents, Trace, empty
from traceq.records.facts import OrtProfile, TraceFile
from traceq.records.options import Options
from traceq.timeline import cache, ort_alignment
from traceq.timeline.build import Timeline, build, by_range

if TYPE_CHECKING:
    from traceq.readers.sqlite import Database


def timeline_of(
    trace: TraceFile | None, profile: OrtProfile | None, options: Options, scratch: Scratch
) -> Timeline | None:
    if trace is None:
        return build(ort_alignment.as_trace(profile)) if profile and profile.kernels else None
    timeline = _cached(trace, options, scratch)
    if profile:
        options.progress(f"Aligning {profile.path.name}")
        try:
            timeline = ort_alignment.label(timeline, profile)
        except ort_alignment.Unaligned as error:
            cause = (
                f"this profile is not of the run in {trace.path.name}: {error}. Record both in one run, or leave it out"
            )
            raise InputError(profile.path, cause) from None
    return timeline


def merged(timeline: Timeline, glob: str) -> Timeline:
    """With an inference for each range that matches."""
    return by_range(timeline, globs.compiled(glob), glob)


def nothing() -> Timeline:
    return build(Trace(empty(GpuEvents), [""]))


def _cached(trace: TraceFile, options: Options, scratch: Scratch) -> Timeline:
    lasting = options.cache and str(trace.path) != "-" and (trace.path.is_file() or trace.path.is_dir())
    entry = cache.entry_for(trace.path) if lasting else None
    if entry and (timeline := cache.load(entry)):
        return timeline
    timeline = build(_read(trace, options, scratch))
    if entry and entry == cache.entry_for(trace.path):  # not if the trace changed meanwhile
        cache.store(entry, timeline)
    return timeline


def _read(trace: TraceFile, options: Options, scratch: Scratch) -> Trace:
    from traceq.readers.nsys import export as nsys_export
    from traceq.readers.nvprof import export as nvprof_export

    with databases(trace, options, scratch, halves=options.threads != 1) as found:
        db = found[0]
        events = nvprof_export.read(db) if "StringTable" in db.tables else nsys_export.read(db, found[-1])
    pa.system_memory_pool().release_unused()  # the C library would keep the readers' chunks, a third of the peak
    return events


@contextmanager
def databases(trace: TraceFile, options: Options, scratch: Scratch, halves: bool) -> Iterator[list["Database"]]:
    """The trace as SQLite, exported first if need be. A cached run needs none of these imports.

    nsys exports on one core, so with `halves` a report's ranges go to a second file at the same time.
    """
    from traceq.nsight import export
    from traceq.readers import sqlite
    from traceq.readers.nsys import export as nsys_export

    files = [trace.local]
    if trace.format == "folder":
        from traceq.readers.nsys import folder as nsys_folder

        files = [scratch.folder / "tables.sqlite"]
        files[0].unlink(missing_ok=True)
        nsys_folder.to_sqlite(trace.local, files[0])
    elif trace.format != "sqlite":
        options.progress(f"Exporting {trace.path.name} with nsys")
        report = export.import_qdstrm(trace.local, trace.path, scratch) if trace.format == "qdstrm" else trace.local
        parts = [nsys_export.CUDA_TABLES, nsys_export.RANGE_TABLES] if halves else [nsys_export.TABLES]
        files = export.nsys_sqlite(report, trace.path, scratch, parts)
    options.progress(f"Reading {trace.path.name}")
    try:
        with ExitStack() as stack:
            yield [stack.enter_context(sqlite.connect(file, options.threads)) for file in files]
    except InputError as error:
        raise InputError(trace.path if error.path in files else error.path, error.cause) from None
