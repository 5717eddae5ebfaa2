"""The tables of an Arrow or Parquet export: a folder with a file for each. They give what the SQLite export's do."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from traceq.readers import arrow_files
from traceq.readers.arrow_files import Chunk
from traceq.readers.nsys.schema import (
    BEGIN_CAPTURE,
    DEVICE_TO_HOST,
    DOMAIN_MASK,
    DOMAIN_TYPE,
    DOWNLOADS,
    END_CAPTURE,
    GRAPH_TABLES,
    HOST_TO_DEVICE,
    HOST_TO_HOST,
    LAUNCH_CALLS,
    LONGEST_CALL_NS,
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
from traceq.records.events import THREAD_MASK, Calls, CaptureCalls, Creations, GpuEvents, Kind, NvtxRanges, Stalls
from traceq.runtimes.ranges import Role, globs

UNKNOWN_MEMORY = -1


class ArrowTables:
    """See `Tables`. The files may be shared out among several folders."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = folders
        self.path = folders[0]

    def chunks(self, table: str) -> Iterator[Chunk]:
        for folder in self.folders:
            for file in (folder / f"{table}.parquet", folder / f"{table}.arrow"):
                if file.exists():
                    return arrow_files.chunks(file)
        return iter(())

    def columns(self, table: str) -> set[str]:
        return {name for chunk in self.chunks(table) for name in chunk.columns}

    def rows(self, table: str, *columns: str) -> list[tuple[Any, ...]]:
        return [row for chunk in self.chunks(table) for row in zip(*map(chunk.cells, columns), strict=True)]

    def strings(self, ids: Iterable[int]) -> dict[int, str]:
        return {key: self._strings[key] for key in ids if key in self._strings}

    @cached_property
    def _strings(self) -> dict[int, str]:
        return {key: str(value or "") for key, value in self.rows(STRINGS, "id", "value") if key is not None}

    def events(self) -> Iterator[GpuEvents]:
        for table, kind in KIND_OF_WORK.items():
            for chunk in self.chunks(table):
                yield _copies(chunk) if kind == Kind.MEMCPY else _work(chunk, kind)

    def calls(self) -> Iterator[Calls]:
        launches = self._ids_of_calls(*LAUNCH_CALLS)
        for chunk in self.chunks(RUNTIME):
            chunk = chunk.where(chunk.numbers("correlationId") > 0)
            start, name = chunk.times("start"), chunk.numbers("nameId")
            yield {
                "start": start,
                "duration": (chunk.numbers("end", null=start) - start).clip(0, LONGEST_CALL_NS).astype("i4"),
                "thread": chunk.numbers("globalTid"),
                "name": name.astype("i4"),
                "correlation": chunk.numbers("correlationId").astype("u4"),
                "launches": np.isin(name, launches) & (chunk.numbers("returnValue") == 0),
            }

    def captures(self) -> Iterator[CaptureCalls]:
        begins, ends = self._ids_of_calls(BEGIN_CAPTURE), self._ids_of_calls(END_CAPTURE)
        for chunk in self.chunks(RUNTIME) if begins or ends else ():
            chunk = chunk.where(np.isin(chunk.numbers("nameId"), begins + ends))
            yield {
                "time": chunk.times("start"),
                "thread": chunk.numbers("globalTid"),
                "begins": np.isin(chunk.numbers("nameId"), begins),
            }

    def _ids_of_calls(self, *names: str) -> list[int]:
        calls = {key: text for key, text in self._strings.items() if text.startswith("cu")}
        return [key for key, text in calls.items() if any(fnmatchcase(text, name) for name in names)]

    def stalls(self) -> Iterator[Stalls]:
        for chunk in self.chunks(OVERHEAD):
            if {"start", "end", "globalTid"} <= chunk.columns.keys():
                start = chunk.times("start")
                chunk = chunk.where(chunk.numbers("end", null=start) > start)
                yield {"thread": chunk.numbers("globalTid"), "start": chunk.times("start"), "end": chunk.times("end")}

    def ranges(self) -> Iterator[RangeChunk]:
        noise = globs(Role.NOISE)
        for chunk in self.chunks(NVTX):
            texts, entry = chunk.texts("text")
            is_noise = np.array([any(fnmatchcase(text, glob) for glob in noise) for text in texts])
            is_read = np.isin(chunk.numbers("eventType"), (*RANGE_TYPES, DOMAIN_TYPE))
            yield _ranges(chunk.where(is_read & ~is_noise[entry]))

    def creations(self, column: str, original: str) -> Iterator[Creations]:
        for table in GRAPH_TABLES:
            for chunk in self.chunks(table):
                if column in chunk.columns:
                    yield {
                        "time": chunk.times("start"),
                        "thread": chunk.numbers("globalTid"),
                        "id": chunk.numbers(column),
                        "original": chunk.numbers(original),
                    }


def _work(chunk: Chunk, kind: Kind) -> GpuEvents:
    if kind == Kind.KERNEL:
        size = (chunk.numbers("gridX") << 16 | chunk.numbers("gridY")) << 16 | chunk.numbers("gridZ")
    else:
        size = chunk.numbers("bytes")
    return {
        "kind": np.full(chunk.size, kind, "i1"),
        "start": chunk.times("start"),
        "end": chunk.times("end"),
        "process": chunk.numbers("globalPid") & ~THREAD_MASK,
        "device": chunk.numbers("deviceId").astype("i2"),
        "stream": chunk.numbers("streamId").astype("i4"),
        "correlation": chunk.numbers("correlationId").astype("u4"),
        "name": chunk.numbers("demangledName", null=chunk.numbers("shortName")).astype("i4"),
        "size": size,
        "pageable": np.zeros(chunk.size, "i1"),
        "graph": chunk.numbers("graphId" if kind == Kind.GRAPH else "graphNodeId"),
    }


def _copies(chunk: Chunk) -> GpuEvents:
    chunk = chunk.where(chunk.numbers("copyKind", null=HOST_TO_HOST) != HOST_TO_HOST)
    events, copy_kind = _work(chunk, Kind.MEMCPY), chunk.numbers("copyKind")
    events["kind"][np.isin(copy_kind, UPLOADS)] = Kind.TO_DEVICE
    events["kind"][np.isin(copy_kind, DOWNLOADS)] = Kind.TO_HOST
    for direction, host_side in ((HOST_TO_DEVICE, "srcKind"), (DEVICE_TO_HOST, "dstKind")):
        events["pageable"][(copy_kind == direction) & (chunk.numbers(host_side, UNKNOWN_MEMORY) == PAGEABLE)] = 1
    return events


def _ranges(chunk: Chunk) -> RangeChunk:
    start, thread, event_type = chunk.times("start"), chunk.numbers("globalTid"), chunk.numbers("eventType")
    end, end_thread = chunk.numbers("end", null=start - 1), chunk.numbers("endGlobalTid")
    crosses = (end_thread != 0) & (end_thread != thread)
    ranges: NvtxRanges = {
        "start": start,
        "end": end,
        "thread": thread,
        "domain": (chunk.numbers("domainId") & DOMAIN_MASK).astype("i2"),
        "text": chunk.numbers("textId").astype("i4"),
        "detail": chunk.numbers("jsonTextId").astype("i4"),
        "stacked": np.isin(event_type, PUSH_POP_TYPES) & ~crosses,
        "open": end < start,
    }
    names_domain = (event_type == DOMAIN_TYPE) & ~crosses
    return RangeChunk(ranges, names_domain, crosses, Inline(*chunk.texts("text")), Inline(*chunk.texts("jsonText")))
