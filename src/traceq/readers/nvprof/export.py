"""nvprof's own SQLite file (`nvprof -o`). It holds one process; a range is a pair of marker rows; names are mangled."""

import struct
from typing import cast

import numpy as np

from traceq.readers.nsys.export import COPY_KIND, Fields, event_names, gather, packed_call, unpack_calls, unpack_events
from traceq.readers.sqlite import Database
from traceq.records.events import THREAD_BITS, THREAD_MASK, Calls, GpuEvents, Kind, NvtxRanges, Strings, Trace, dtypes

PREFIX = "CUPTI_ACTIVITY_KIND_"
PAGEABLE = 1  # CUPTI's own number; nsys shifts it
RANGE_START, RANGE_END = 2, 4


def read(db: Database) -> Trace:
    tables = [PREFIX + name for name in ("RUNTIME", "DRIVER") if PREFIX + name in db.tables]
    pids = [row[0] for table in tables for row in db.rows(f"SELECT processId FROM {table} LIMIT 1")]
    process = (int(pids[0]) & THREAD_MASK if pids else 0) << THREAD_BITS
    call = [
        "[start]",
        packed_call("0"),  # nvprof numbers its calls and does not name them
        f"threadId & {THREAD_MASK} | {process}",
        "0",
    ]
    calls = gather([chunk for table in tables for chunk in db.scan(table, call, "1", unpack_calls)], Calls)

    pending = []
    for table in ("CONCURRENT_KERNEL", "KERNEL", "MEMCPY", "MEMSET"):
        field = Fields(db, PREFIX + table)
        what, size = f"{Kind.MEMSET:d}", field("bytes")
        if table == "MEMCPY":
            pageable = f"(CASE copyKind WHEN 1 THEN {field('srcKind')} ELSE {field('dstKind')} END) = {PAGEABLE}"
            what = f"({pageable}) << 8 | ({COPY_KIND})"
        elif table != "MEMSET":
            what, size = "[name] << 8", f"({field('gridX')} << 16 | {field('gridY')}) << 16 | {field('gridZ')}"
        place, ids = f"{process} | {field('deviceId')}", f"{field('streamId')} << 32 | {field('correlationId')}"
        where = "copyKind != 9" if table == "MEMCPY" else "1"
        pending += db.scan(PREFIX + table, ["[start]", "[end]", place, ids, what, size, "0"], where, unpack_events)
    events = gather(pending, GpuEvents)

    strings = Strings()
    used, inverse = np.unique(events["name"], return_inverse=True)
    names = db.strings("StringTable", "_id_", used.tolist())
    ours = np.array([strings.add(names.get(key, "")) for key in used.tolist()], np.int32)
    events["name"] = event_names(events, ours[inverse], strings)
    ranges, domains = _ranges(db, process, strings)
    gpus = {}
    if {"id", "name"} <= db.columns(PREFIX + "DEVICE"):
        gpus = dict(db.rows(f"SELECT cast(id AS text), value FROM {PREFIX}DEVICE JOIN StringTable s ON s._id_ = name"))
    return Trace(events, strings.values(), calls, ranges, domains=domains, gpus=gpus)


def _ranges(db: Database, process: int, strings: Strings) -> tuple[NvtxRanges, dict[tuple[int, int], str]]:
    rows, domains = [], Strings()
    if PREFIX + "MARKER" in db.tables:
        domain = "a.domain" if "domain" in db.columns(PREFIX + "MARKER") else "NULL"
        query = f"""
            SELECT a.timestamp, b.timestamp, a.objectId, ifnull(d.value, ''), ifnull(s.value, '')
            FROM {PREFIX}MARKER a JOIN {PREFIX}MARKER b ON b.id = a.id AND b.flags & {RANGE_END}
            LEFT JOIN StringTable s ON s._id_ = a.name LEFT JOIN StringTable d ON d._id_ = {domain}
            WHERE a.flags & {RANGE_START} AND typeof(a.objectId) = 'blob' AND length(a.objectId) >= 8"""
        for start, end, owner, name, text in db.rows(query):
            thread = struct.unpack_from("<II", owner)[1] & THREAD_MASK | process
            rows.append((start, end, thread, domains.add(name), strings.add(text), 0, True, False))
    table = np.array(rows, list(dtypes(NvtxRanges).items()))
    named = {(process, number): name for name, number in domains.ids.items() if name}
    return cast(NvtxRanges, {name: table[name].copy() for name in dtypes(NvtxRanges)}), named
