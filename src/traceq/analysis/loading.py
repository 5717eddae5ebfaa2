"""From a trace file of any format to its timeline, through the cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa

from traceq import cache, globs
from traceq.analysis.options import Options
from traceq.errors import InputError
from traceq.events import EVENTS, Trace, empty
from traceq.files import Scratch
from traceq.schema import OrtProfile, TraceFile
from traceq.timeline import ort
from traceq.timeline.build import Timeline, build, by_range

if TYPE_CHECKING:
    from traceq.readers.sqlite import Database


def timeline_of(
    trace: TraceFile | None, profile: OrtProfile | None, options: Options, scratch: Scratch
) -> Timeline | None:
    if trace is None:
        return build(ort.as_trace(profile)) if profile and profile.kernels else None
    timeline = _cached(trace, options, scratch)
    if profile:
        options.progress(f"Aligning {profile.path.name}")
        try:
            timeline = ort.label(timeline, profile)
        except ort.Unaligned as error:
            cause = (
                f"this profile is not of the run in {trace.path.name}: {error}. Record both in one run, or leave it out"
            )
            raise InputError(profile.path, cause) from None
    return timeline if options.range is None else by_range(timeline, globs.compiled(options.range), options.range)


def nothing() -> Timeline:
    return build(Trace(empty(EVENTS), [""]))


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
    from traceq.readers import nsys_sqlite, nvprof_sqlite

    with database(trace, options, scratch) as db:
        events = nvprof_sqlite.read(db) if "StringTable" in db.tables else nsys_sqlite.read(db)
    pa.system_memory_pool().release_unused()  # the C library would keep the readers' chunks, a third of the peak
    return events


@contextmanager
def database(trace: TraceFile, options: Options, scratch: Scratch) -> Iterator["Database"]:
    """The trace as SQLite, exported first if need be. A cached run needs none of these imports."""
    from traceq.nsight import export
    from traceq.readers import nsys_sqlite, sqlite

    local = trace.local
    if trace.format == "folder":
        from traceq.readers import nsys_folder

        local = scratch.folder / "tables.sqlite"
        local.unlink(missing_ok=True)
        nsys_folder.to_sqlite(trace.local, local)
    elif trace.format != "sqlite":
        options.progress(f"Exporting {trace.path.name} with nsys")
        report = export.import_qdstrm(local, trace.path, scratch) if trace.format == "qdstrm" else local
        local = export.nsys_sqlite(report, trace.path, scratch, nsys_sqlite.TABLES)
    options.progress(f"Reading {trace.path.name}")
    try:
        with sqlite.connect(local, options.threads) as db:
            yield db
    except InputError as error:
        raise InputError(trace.path if error.path == local else error.path, error.cause) from None
