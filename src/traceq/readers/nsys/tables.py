"""What a reader gives of an Nsight Systems export, whatever its format."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from traceq.readers.nsys.schema import GRAPH_TRACE, KERNEL, MEMCPY, MEMSET
from traceq.records.events import Array, Calls, CaptureCalls, Creations, GpuEvents, Kind, NvtxRanges, Stalls

KIND_OF_WORK = {KERNEL: Kind.KERNEL, MEMCPY: Kind.MEMCPY, MEMSET: Kind.MEMSET, GRAPH_TRACE: Kind.GRAPH}


class Inline(NamedTuple):
    """A column of texts that are written in their rows, where others are ids of registered strings."""

    texts: list[str]
    entry: Array  # each row's, of `texts`


class RangeChunk(NamedTuple):
    ranges: NvtxRanges
    names_domain: Array  # the rows that are no ranges, but give a domain its name
    crosses: Array  # the ranges that end on another thread, and so enclose no thread's calls
    text: Inline
    detail: Inline


class Tables(Protocol):
    """An export. The large tables come in chunks, in which names are still the export's string ids.

    A reader may start on a table as soon as it is asked for it.
    """

    path: Path

    def columns(self, table: str) -> set[str]:
        """Empty if there is no such table."""

    def rows(self, table: str, *columns: str) -> list[tuple[Any, ...]]:
        """All of a small table."""

    def strings(self, ids: Iterable[int]) -> dict[int, str]: ...

    def events(self) -> Iterator[GpuEvents]:
        """Without copies from host to host, which are no work of the GPU's."""

    def calls(self) -> Iterator[Calls]: ...

    def captures(self) -> Iterator[CaptureCalls]: ...

    def stalls(self) -> Iterator[Stalls]: ...

    def ranges(self) -> Iterator[RangeChunk]:
        """Without those whose inline text is noise."""

    def creations(self, column: str, original: str) -> Iterator[Creations]:
        """From whichever of GRAPH_TABLES has that column."""
