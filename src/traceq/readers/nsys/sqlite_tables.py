"""The tables of a SQLite export.

Reading costs by the cell, so small fields travel packed into one integer and are taken apart in numpy.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from traceq.errors import InputError
from traceq.readers.nsys.schema import (
    BEGIN_CAPTURE,
    DEVICE_TO_HOST,
    DOMAIN_MASK,
    DOMAIN_TYPE,
    DOWNLOADS,
    END_CAPTURE,
    GPU_WORK,
    GRAPH_TABLES,
    GRAPH_TRACE,
    HOST_TO_DEVICE,
    HOST_TO_HOST,
    KERNEL,
    LAUNCH_CALLS,
    LONGEST_CALL_NS,
    MEMCPY,
    NVTX,
    OVERHEAD,
    PAGEABLE,
    PUSH_POP_TYPES,
    RANGE_TYPES,
    RUNTIME,
    STRINGS,
    UPLOADS,
)
from traceq.readers.nsys.tables import KIND_OF_WORK, Inline, RangeChunk
from traceq.readers.sqlite import Database, Fields
from traceq.records.events import (
    THREAD_MASK,
    Array,
    Calls,
    CaptureCalls,
    Creations,
    GpuEvents,
    Kind,
    NvtxRanges,
    Stalls,
    to_numpy,
)
from traceq.runtimes.ranges import Role, globs

COPY_KIND = (
    f"CASE WHEN copyKind IN {UPLOADS} THEN {Kind.TO_DEVICE:d} WHEN copyKind IN {DOWNLOADS} THEN {Kind.TO_HOST:d} "
    f"ELSE {Kind.MEMCPY:d} END"
)
ON_THE_GPU = f"copyKind != {HOST_TO_HOST}"
PUSH_POP, NAMES_DOMAIN, CROSSES = 1, 2, 3  # what an NVTX row is, in two bits


class SqliteTables:
    """See `Tables`."""

    def __init__(self, db: Database) -> None:
        if STRINGS not in db.tables:
            raise InputError(db.path, "this SQLite file is not an export of Nsight Systems or nvprof")
        self.db = db
        self.path = db.path

    def columns(self, table: str) -> set[str]:
        return self.db.columns(table)

    def rows(self, table: str, *columns: str) -> list[tuple[Any, ...]]:
        return self.db.rows(f"SELECT {', '.join(columns)} FROM {table}")

    def strings(self, ids: Iterable[int]) -> dict[int, str]:
        return self.db.strings(STRINGS, "id", ids)

    def events(self) -> Iterator[GpuEvents]:
        return chain(*map(self._events_in, GPU_WORK))

    def _events_in(self, table: str) -> Iterator[GpuEvents]:
        field = Fields(self.db, table)
        kind, name, size, where = f"{KIND_OF_WORK[table]:d}", "0", field.number("bytes"), "1"
        if table == KERNEL:
            name, size = field.number("demangledName", "shortName"), packed_grid(field)
        elif table == MEMCPY:
            kind, where = COPY_KIND, ON_THE_GPU
            host_memory = (
                f"CASE copyKind WHEN {HOST_TO_DEVICE} THEN {field.or_null('srcKind')} "
                f"WHEN {DEVICE_TO_HOST} THEN {field.or_null('dstKind')} END"
            )
            name = f"ifnull({host_memory} = {PAGEABLE}, 0)"
        select = [  # `unpack_events` takes these apart
            "[start]",
            "[end]",
            f"{field.number('globalPid')} | ({field.number('deviceId')} & 65535)",
            f"{field.number('streamId')} << 32 | {field.number('correlationId')}",
            f"({name}) << 8 | ({kind})",
            size,
            field.number("graphId" if table == GRAPH_TRACE else "graphNodeId"),
        ]
        return self.db.scan(table, select, where, unpack_events)

    def calls(self) -> Iterator[Calls]:
        field = Fields(self.db, RUNTIME)
        packed = f"(correlationId << 31 | {field.number('nameId')}) << 1 | ({field.number('returnValue')} = 0)"
        select = ["[start]", "ifnull([end], [start])", "ifnull(globalTid, 0)", packed]
        launches = self._ids_of_calls(*LAUNCH_CALLS)
        return self.db.scan(RUNTIME, select, "correlationId > 0", lambda arrays: unpack_calls(arrays, launches))

    def captures(self) -> Iterator[CaptureCalls]:
        where = self._is_call(BEGIN_CAPTURE, END_CAPTURE)
        if where == "0":
            return iter(())
        select = ["[start]", "ifnull(globalTid, 0)", self._is_call(BEGIN_CAPTURE)]
        return self.db.scan(RUNTIME, select, where, _unpack_captures)

    def _is_call(self, *names: str) -> str:
        """An SQL condition on a call, which is "0" if the trace has no such name."""
        ids = self._ids_of_calls(*names)
        return _one_of("nameId", ids) if ids and "nameId" in self.columns(RUNTIME) else "0"

    def _ids_of_calls(self, *names: str) -> list[int]:
        matches = " OR ".join("value GLOB ?" for _ in names)
        return [int(key) for (key,) in self.db.rows(f"SELECT id FROM {STRINGS} WHERE {matches}", *names)]

    def stalls(self) -> Iterator[Stalls]:
        if not {"start", "end", "globalTid"} <= self.columns(OVERHEAD):
            return iter(())
        return self.db.scan(OVERHEAD, ["ifnull(globalTid, 0)", "[start]", "[end]"], "[end] > [start]", _unpack_stalls)

    def ranges(self) -> Iterator[RangeChunk]:
        field = Fields(self.db, NVTX)
        text, detail = field.or_null("text"), field.or_null("jsonText")
        what = (
            f"CASE WHEN {field.number('endGlobalTid')} NOT IN (0, globalTid) THEN {CROSSES} "
            f"WHEN eventType IN {PUSH_POP_TYPES} THEN {PUSH_POP} "
            f"WHEN eventType = {DOMAIN_TYPE} THEN {NAMES_DOMAIN} ELSE 0 END"
        )
        inline = f"ifnull({text}, '')"
        select = [  # the second is the duration, 14 bits of domain and 2 of `what`; see `_unpack_ranges`
            "[start]",
            f"(ifnull([end] - [start], -1) << 14 | ({field.number('domainId')} & {DOMAIN_MASK})) << 2 | {what}",
            "ifnull(globalTid, 0)",
            f"{field.number('jsonTextId')} << 32 | {field.number('textId')}",
            f"cast(CASE WHEN {detail} IS NULL THEN {inline} ELSE {inline} || char(0) || {detail} END AS blob)",
        ]
        no_noise = " AND ".join(f"{text} NOT GLOB '{glob}'" for glob in globs(Role.NOISE))
        where = f"({text} IS NULL OR {no_noise}) AND {_one_of('eventType', (*RANGE_TYPES, DOMAIN_TYPE))}"
        return self.db.scan(NVTX, select, where, _unpack_ranges)

    def creations(self, column: str, original: str) -> Iterator[Creations]:
        for table in GRAPH_TABLES:
            field = Fields(self.db, table)
            if column in field.present:
                select = ["[start]", *map(field.number, ("globalTid", column, original))]
                yield from self.db.scan(table, select, "1", _unpack_creations)


def _one_of(column: str, values: Sequence[int]) -> str:
    """As IN, which is slower: SQLite would look each row up in an index of the values."""
    return f"({' OR '.join(f'+{column} = {value}' for value in values)})"


def packed_grid(field: Fields) -> str:
    return f"({field.number('gridX')} << 16 | {field.number('gridY')}) << 16 | {field.number('gridZ')}"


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


def unpack_calls(arrays: list[Any], launch_names: Sequence[int] = ()) -> Calls:
    """The last column is 32 bits of correlation id, 31 of name, and one that says whether the call succeeded."""
    start, end, thread, packed = _integers(arrays)
    name = (packed.astype("u4") >> 1).astype("i4")
    return {
        "start": start,
        "duration": (end - start).clip(0, LONGEST_CALL_NS).astype("i4"),
        "thread": thread,
        "name": name,
        "correlation": (packed >> 32).astype("u4"),
        "launches": np.isin(name, launch_names) & (packed & 1 == 1),
    }


def _unpack_captures(arrays: list[Any]) -> CaptureCalls:
    time, thread, begins = _integers(arrays)
    return {"time": time, "thread": thread, "begins": begins != 0}


def _unpack_stalls(arrays: list[Any]) -> Stalls:
    thread, start, end = _integers(arrays)
    return {"thread": thread, "start": start, "end": end}


def _unpack_ranges(arrays: list[Any]) -> RangeChunk:
    start, packed, thread, ids = _integers(arrays[:4])
    duration, what = packed >> 16, packed & 3
    ranges: NvtxRanges = {
        "start": start,
        "end": start + duration,
        "thread": thread,
        "domain": (packed >> 2 & DOMAIN_MASK).astype("i2"),
        "text": ids.astype("i4"),
        "detail": (ids >> 32).astype("i4"),
        "stacked": what == PUSH_POP,
        "open": duration < 0,
    }
    inline = arrays[4].dictionary_encode()
    entry = to_numpy(inline.indices)
    pairs = [raw.decode(errors="replace").partition("\0") for raw in inline.dictionary.to_pylist()]
    texts, details = [text for text, _, _ in pairs], [detail for _, _, detail in pairs]
    return RangeChunk(ranges, what == NAMES_DOMAIN, what == CROSSES, Inline(texts, entry), Inline(details, entry))


def _unpack_creations(arrays: list[Any]) -> Creations:
    time, thread, number, original = _integers(arrays)
    return {"time": time, "thread": thread, "id": number, "original": original}


def _integers(arrays: list[Any]) -> list[Array]:
    if any(str(array.type) != "int64" or array.null_count for array in arrays):
        raise OSError("a time or an id is missing, or is not a whole number")
    return [to_numpy(array) for array in arrays]
