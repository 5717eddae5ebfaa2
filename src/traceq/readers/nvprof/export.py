"""nvprof's own SQLite file (`nvprof -o`). It holds one process; a range is a pair of marker rows; names are mangled."""

import struct
from collections.abc import Iterator
from itertools import chain
from typing import cast

import numpy as np

from traceq.readers.nsys.export import event_names, gather
from traceq.readers.nsys.sqlite_tables import (
    COPY_KIND,
    ON_THE_GPU,
    packed_grid,
    unpack_calls,
    unpack_events,
)
from traceq.readers.sqlite import Database, Fields
from traceq.records.device import Device
from traceq.records.events import THREAD_BITS, THREAD_MASK, Calls, GpuEvents, Kind, NvtxRanges, Strings, Trace, dtypes

PREFIX = "CUPTI_ACTIVITY_KIND_"
WORK_TABLES = ("CONCURRENT_KERNEL", "KERNEL", "MEMCPY", "MEMSET")
PAGEABLE = 1  # CUPTI's own number; nsys shifts it
RANGE_START, RANGE_END = 2, 4


def read(db: Database) -> Trace:
    tables = [PREFIX + name for name in ("RUNTIME", "DRIVER") if PREFIX + name in db.tables]
    pids = [row[0] for table in tables for row in db.rows(f"SELECT processId FROM {table} LIMIT 1")]
    process = (int(pids[0]) & THREAD_MASK if pids else 0) << THREAD_BITS
    call = [
        "[start]",
        "ifnull([end], [start])",
        f"threadId & {THREAD_MASK} | {process}",
        "correlationId << 32",  # nvprof numbers its calls and does not name them
    ]
    calls = gather(chain(*(db.scan(table, call, "1", unpack_calls) for table in tables)), Calls)

    events = gather(chain(*(_events_in(db, table, process) for table in WORK_TABLES)), GpuEvents)

    strings = Strings()
    used, inverse = np.unique(events["name"], return_inverse=True)
    names = db.strings("StringTable", "_id_", used.tolist())
    ours = np.array([strings.add(names.get(key, "")) for key in used.tolist()], np.int32)
    events["name"] = event_names(events, ours[inverse], strings)
    ranges, domains = _ranges(db, process, strings)
    return Trace(events, strings.values(), calls, ranges, domains=domains, gpus=_gpus(db))


def _events_in(db: Database, table: str, process: int) -> Iterator[GpuEvents]:
    field = Fields(db, PREFIX + table)
    what, size, where = f"{Kind.MEMSET:d}", field.number("bytes"), "1"
    if table == "MEMCPY":
        host_memory = f"CASE copyKind WHEN 1 THEN {field.number('srcKind')} ELSE {field.number('dstKind')} END"
        what, where = f"({host_memory} = {PAGEABLE}) << 8 | ({COPY_KIND})", ON_THE_GPU
    elif table != "MEMSET":
        what, size = "[name] << 8", packed_grid(field)
    place = f"{process} | {field.number('deviceId')}"
    ids = f"{field.number('streamId')} << 32 | {field.number('correlationId')}"
    return db.scan(PREFIX + table, ["[start]", "[end]", place, ids, what, size, "0"], where, unpack_events)


def _gpus(db: Database) -> dict[str, Device]:
    if not {"id", "name"} <= db.columns(PREFIX + "DEVICE"):
        return {}
    rows = db.rows(f"SELECT id, value FROM {PREFIX}DEVICE JOIN StringTable s ON s._id_ = name")
    return {str(number): Device(str(name)) for number, name in rows}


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
