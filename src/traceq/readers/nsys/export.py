"""Nsight Systems' SQLite export, from 2020 on. Tables and columns come and go between versions, so all are probed.

Reading costs by the cell, so small fields travel packed into one integer and are taken apart in numpy.
"""

from concurrent.futures import Future
from typing import Any, TypedDict

import numpy as np

from traceq.errors import InputError
from traceq.readers.nsys import devices, losses
from traceq.readers.sqlite import Database
from traceq.records.events import (
    COPY_NAMES,
    THREAD_MASK,
    Array,
    Calls,
    CaptureCalls,
    Creations,
    GpuEvents,
    Kind,
    NvtxRanges,
    Stalls,
    Strings,
    Table,
    Trace,
    concat,
    empty,
    take,
    to_numpy,
)
from traceq.runtimes.ranges import Role, globs

KERNEL = "CUPTI_ACTIVITY_KIND_KERNEL"
MEMCPY = "CUPTI_ACTIVITY_KIND_MEMCPY"
MEMSET = "CUPTI_ACTIVITY_KIND_MEMSET"
GRAPH_TRACE = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
RUNTIME = "CUPTI_ACTIVITY_KIND_RUNTIME"
NVTX = "NVTX_EVENTS"
OVERHEAD = "PROFILER_OVERHEAD"
GRAPH_TABLES = ("CUDA_GRAPH_NODE_EVENTS", "CUDA_GRAPH_EVENTS")
GPU_TABLES = ("TARGET_INFO_GPU", "TARGET_INFO_CUDA_DEVICE")
RANGE_TABLES = ("StringIds", NVTX)
CUDA_TABLES = (
    "StringIds",
    KERNEL,
    MEMCPY,
    MEMSET,
    GRAPH_TRACE,
    RUNTIME,
    OVERHEAD,
    *GRAPH_TABLES,
    *GPU_TABLES,
    "DIAGNOSTIC_EVENT",
)
TABLES = (*CUDA_TABLES, NVTX)

# CUPTI's copy kinds, including those to and from arrays and managed memory. 9 is host to host: no GPU work.
COPY_KIND = (
    f"CASE WHEN copyKind IN (1, 3, 11) THEN {Kind.TO_DEVICE:d} WHEN copyKind IN (2, 4, 12) THEN {Kind.TO_HOST:d} "
    f"ELSE {Kind.MEMCPY:d} END"
)
PUSH_POP_TYPES, RANGE_TYPES, DOMAIN_TYPE = "59, 70", "59, 60, 70, 71", 75  # of NVTX events
PUSH_POP, NAMES_DOMAIN, CROSSES = 1, 2, 3
DOMAIN_MASK = 0x3FFF
# Of the API's names, which begin with cu or cuda, and may end in a version.
LAUNCH_CALLS = ("cu*LaunchKernel*", "cu*LaunchCooperativeKernel*", "cu*GraphLaunch*", "cudaLaunch", "cudaLaunch_*")
BEGIN_CAPTURE, END_CAPTURE = "cu*StreamBeginCapture*", "cu*StreamEndCapture*"
LOW_31 = 0x7FFFFFFF
LOW_32 = 0xFFFFFFFF
MAX_DENSE_ID = 1 << 24  # string ids below this are renumbered through a table, which is quicker than a search


class RangeChunk(TypedDict):
    ranges: NvtxRanges  # whose texts and payloads are still the export's string ids
    names_domain: Array  # the rows that are no ranges, but give a domain its name
    crosses: Array  # the ranges that end on another thread, and so enclose no thread's calls
    inline: Array  # each row's entry of `written`
    written: list[bytes]  # a text and a payload that were not registered, with a NUL between them


def read(db: Database, of_ranges: Database) -> Trace:
    """`of_ranges` is the same database, or an export of the same report's RANGE_TABLES."""
    if "StringIds" not in db.tables:
        raise InputError(db.path, "this SQLite file is not an export of Nsight Systems or nvprof")
    # Start every scan before waiting for any.
    pending_ranges, pending_events, pending_calls = _scan_ranges(of_ranges), _scan_events(db), _scan_calls(db)
    pending_captures, pending_stalls = _scan_captures(db), _scan_stalls(db)
    strings = Strings()
    ranges, crossing, domains = _gather_ranges(of_ranges, pending_ranges, strings)
    events = gather(pending_events, GpuEvents)
    calls = gather(pending_calls, Calls)
    events["name"] = event_names(events, _renumber(db, events["name"], strings), strings)
    calls["name"] = _renumber(db, calls["name"], strings)
    if (events["end"] < events["start"]).any():
        raise InputError(db.path, "the export is damaged: a GPU event ends before it starts")
    last = max(int(times.max(initial=0)) for times in (ranges["end"], events["end"], calls["start"]))
    ranges["end"][ranges["open"]] = last
    return Trace(
        events,
        strings.values(),
        calls,
        ranges,
        crossing_ranges=crossing,
        stalls=gather(pending_stalls, Stalls),
        graph_nodes=_creations(db, "graphNodeId", "originalGraphNodeId"),
        graphs=_creations(db, "graphId", "originalGraphId"),
        domains=domains,
        gpus=devices.read(db),
        captures=gather(pending_captures, CaptureCalls),
        lost_events=losses.reported(db),
        carried=losses.carried(db),
    )


def event_names(events: GpuEvents, kernel_names: Array, strings: Strings) -> Array:
    names = np.array([0, *(strings.add(COPY_NAMES[kind]) for kind in Kind if kind != Kind.KERNEL)], np.int32)
    return np.where(events["kind"] == Kind.KERNEL, kernel_names, names[events["kind"]])


def gather(pending: list[Future[Table]], schema: type[Table]) -> Table:
    return concat([empty(schema), *(chunk.result() for chunk in pending)])


def _integers(arrays: list[Any]) -> list[Array]:
    if any(str(array.type) != "int64" or array.null_count for array in arrays):
        raise OSError("a time or an id is missing, or is not a whole number")
    return [to_numpy(array) for array in arrays]


class Fields:
    """A table's columns as SQL expressions: 0 where the column is absent or NULL."""

    def __init__(self, db: Database, table: str) -> None:
        self.present = db.columns(table)

    def __call__(self, *names: str) -> str:
        found = [f"[{name}]" for name in names if name in self.present]
        return f"coalesce({', '.join(found)}, 0)" if found else "0"

    def text(self, name: str) -> str:
        return f"[{name}]" if name in self.present else "NULL"


def _scan_events(db: Database) -> list[Future[GpuEvents]]:
    pending = []
    for table in (KERNEL, MEMCPY, MEMSET, GRAPH_TRACE):
        field = Fields(db, table)
        kind, name, size, where = f"{Kind.KERNEL:d}", "0", field("bytes"), "1"
        if table == KERNEL:
            name = field("demangledName", "shortName")
            size = f"({field('gridX')} << 16 | {field('gridY')}) << 16 | {field('gridZ')}"
        elif table == MEMCPY:
            kind, where = COPY_KIND, "copyKind != 9"
            source, target = field.text("srcKind"), field.text("dstKind")
            name = f"ifnull(CASE copyKind WHEN 1 THEN {source} = 0 WHEN 2 THEN {target} = 0 END, 0)"
        else:
            kind = f"{Kind.MEMSET if table == MEMSET else Kind.GRAPH:d}"
        select = [
            "[start]",
            "[end]",
            f"{field('globalPid')} | ({field('deviceId')} & 65535)",
            f"{field('streamId')} << 32 | {field('correlationId')}",
            f"({name}) << 8 | ({kind})",
            size,
            field("graphId") if table == GRAPH_TRACE else field("graphNodeId"),
        ]
        pending += db.scan(table, select, where, unpack_events)
    return pending


def unpack_events(arrays: list[Any]) -> GpuEvents:
    start, end, place, ids, what, size, graph = _integers(arrays)
    kind, name = what.astype("i1"), (what >> 8).astype("i4")
    copies = kind != Kind.KERNEL  # they have no name, so its bits say whether the host memory is pageable
    return {
        "kind": kind,
        "start": start,
        "end": end,
        "process": place & ~THREAD_MASK,
        "device": place.astype("i2"),
        "stream": (ids >> 32).astype("i4"),
        "correlation": ids.astype("u4"),
        "name": np.where(copies, 0, name),
        "size": size,
        "pageable": (copies & (name == 1)).astype("i1"),
        "graph": graph,
    }


def _scan_calls(db: Database) -> list[Future[Calls]]:
    launches = f"{_is_call(db, *LAUNCH_CALLS)} AND {Fields(db, RUNTIME)('returnValue')} = 0"
    select = ["[start]", packed_call(launches), "ifnull(globalTid, 0)", Fields(db, RUNTIME)("nameId")]
    return db.scan(RUNTIME, select, "correlationId > 0", unpack_calls)


def _scan_stalls(db: Database) -> list[Future[Stalls]]:
    if not {"start", "end", "globalTid"} <= db.columns(OVERHEAD):
        return []
    return db.scan(OVERHEAD, ["ifnull(globalTid, 0)", "[start]", "[end]"], "[end] > [start]", _unpack_stalls)


def _unpack_stalls(arrays: list[Any]) -> Stalls:
    thread, start, end = _integers(arrays)
    return {"thread": thread, "start": start, "end": end}


def packed_call(launches: str) -> str:
    """The sign holds the SQL condition `launches`."""
    duration = f"ifnull(max(0, min([end] - [start], {LOW_31})), 0)"
    return f"CASE WHEN {launches} THEN 1 << 63 ELSE 0 END | ({duration} << 32) | correlationId"


def _is_call(db: Database, *names: str) -> str:
    """An SQL condition on a call, which is "0" if the trace has no such name."""
    matches = " OR ".join("value GLOB ?" for _ in names)
    ids = [str(int(key)) for (key,) in db.rows(f"SELECT id FROM StringIds WHERE {matches}", *names)]
    return f"nameId IN ({', '.join(ids)})" if ids and "nameId" in db.columns(RUNTIME) else "0"


def _scan_captures(db: Database) -> list[Future[CaptureCalls]]:
    where = _is_call(db, BEGIN_CAPTURE, END_CAPTURE)
    if where == "0":
        return []
    return db.scan(RUNTIME, ["[start]", "ifnull(globalTid, 0)", _is_call(db, BEGIN_CAPTURE)], where, _unpack_captures)


def _unpack_captures(arrays: list[Any]) -> CaptureCalls:
    time, thread, begins = _integers(arrays)
    return {"time": time, "thread": thread, "begins": begins != 0}


def unpack_calls(arrays: list[Any]) -> Calls:
    start, packed, thread, name = _integers(arrays)
    return {
        "start": start,
        "duration": (packed >> 32 & LOW_31).astype("i4"),
        "thread": thread,
        "name": name.astype("i4"),
        "correlation": packed.astype("u4"),
        "launches": packed < 0,
    }


def _scan_ranges(db: Database) -> list[Future[RangeChunk]]:
    field = Fields(db, NVTX)
    text, detail = f"ifnull({field.text('text')}, '')", field.text("jsonText")
    select = [
        "[start]",
        f"(ifnull([end] - [start], -1) << 14 | ({field('domainId')} & {DOMAIN_MASK})) << 2 "
        f"| CASE WHEN {field('endGlobalTid')} NOT IN (0, globalTid) THEN {CROSSES} "
        f"WHEN eventType IN ({PUSH_POP_TYPES}) THEN {PUSH_POP} "
        f"WHEN eventType = {DOMAIN_TYPE} THEN {NAMES_DOMAIN} ELSE 0 END",
        "ifnull(globalTid, 0)",
        f"{field('jsonTextId')} << 32 | {field('textId')}",
        f"cast(CASE WHEN {detail} IS NULL THEN {text} ELSE {text} || char(0) || {detail} END AS blob)",
    ]
    label = field.text("text")
    no_noise = " AND ".join(f"{label} NOT GLOB '{glob}'" for glob in globs(Role.NOISE))
    where = f"({label} IS NULL OR {no_noise}) AND eventType IN ({RANGE_TYPES}, {DOMAIN_TYPE})"
    return db.scan(NVTX, select, where, _unpack_ranges)


def _unpack_ranges(arrays: list[Any]) -> RangeChunk:
    start, packed, thread, ids = _integers(arrays[:4])
    inline = arrays[4].dictionary_encode()
    duration = packed >> 16
    ranges: NvtxRanges = {
        "start": start,
        "end": start + duration,
        "thread": thread,
        "domain": ((packed >> 2) & DOMAIN_MASK).astype("i2"),
        "text": (ids & LOW_32).astype("i4"),
        "detail": (ids >> 32).astype("i4"),
        "stacked": packed & 3 == PUSH_POP,
        "open": duration < 0,
    }
    return {
        "ranges": ranges,
        "names_domain": packed & 3 == NAMES_DOMAIN,
        "crosses": packed & 3 == CROSSES,
        "inline": to_numpy(inline.indices),
        "written": inline.dictionary.to_pylist(),
    }


def _gather_ranges(
    db: Database, pending: list[Future[RangeChunk]], strings: Strings
) -> tuple[NvtxRanges, NvtxRanges, dict[tuple[int, int], str]]:
    """The ranges that stay on a thread, those that do not, and the domains' names."""
    parts, crossing, domains = [empty(NvtxRanges)], [empty(NvtxRanges)], {}
    while pending:
        chunk = pending.pop(0).result()  # a future would keep its chunk alive
        ranges, inline = chunk["ranges"], chunk["inline"]
        written = [raw.decode(errors="replace").partition("\0") for raw in chunk["written"]]
        ranges["text"] = _texts(db, ranges["text"], [text for text, _, _ in written], inline, strings)
        ranges["detail"] = _texts(db, ranges["detail"], [detail for _, _, detail in written], inline, strings)
        if (apart := chunk["names_domain"] | chunk["crosses"]).any():
            crossing.append(take(ranges, chunk["crosses"]))
            for row in np.flatnonzero(chunk["names_domain"]):
                domains[int(ranges["thread"][row]) & ~THREAD_MASK, int(ranges["domain"][row])] = ranges["text"][row]
            ranges = take(ranges, ~apart)
        parts.append(ranges)
    names = strings.values()
    return concat(parts), concat(crossing), {key: names[text] for key, text in domains.items()}


def _texts(db: Database, ids: Array, written: list[str], inline: Array, strings: Strings) -> Array:
    """A range's text and payload are each either a registered string or written inline."""
    unregistered = np.array([strings.add(text) for text in written], np.int32)[inline]
    registered = _renumber(db, ids, strings)
    return np.where(registered > 0, registered, unregistered)


def _renumber(db: Database, ids: Array, strings: Strings) -> Array:
    """From the export's string ids to ours. No name has the id 0, which stands for none."""
    if not ids.any():
        return ids
    dense = ids.min() >= 0 and ids.max() < MAX_DENSE_ID
    used = np.flatnonzero(np.bincount(ids)) if dense else np.unique(ids)
    values = db.strings("StringIds", "id", used[used != 0].tolist())
    ours = np.array([strings.add(values.get(key, "")) for key in used.tolist()], np.int32)
    if not dense:
        return ours[np.searchsorted(used, ids)]
    lookup = np.zeros(used[-1] + 1, np.int32)
    lookup[used] = ours
    return lookup[ids]


def _creations(db: Database, column: str, original: str) -> Creations:
    pending = []
    for table in GRAPH_TABLES:
        field = Fields(db, table)
        if column in field.present:
            select = ["[start]", field("globalTid"), field(column), field(original)]
            pending += db.scan(table, select, "1", _unpack_creations)
    return gather(pending, Creations)


def _unpack_creations(arrays: list[Any]) -> Creations:
    time, thread, number, original = _integers(arrays)
    return {"time": time, "thread": thread, "id": number, "original": original}
