"""The tables of an Nsight Systems export, from 2020 on, and what a reader of each format gives of them.

Tables and columns come and go between versions, so all are probed.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from traceq.records.events import Array, Calls, CaptureCalls, Creations, GpuEvents, Kind, NvtxRanges, Stalls

STRINGS = "StringIds"
KERNEL = "CUPTI_ACTIVITY_KIND_KERNEL"
MEMCPY = "CUPTI_ACTIVITY_KIND_MEMCPY"
MEMSET = "CUPTI_ACTIVITY_KIND_MEMSET"
GRAPH_TRACE = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
RUNTIME = "CUPTI_ACTIVITY_KIND_RUNTIME"
NVTX = "NVTX_EVENTS"
OVERHEAD = "PROFILER_OVERHEAD"
GRAPH_TABLES = ("CUDA_GRAPH_NODE_EVENTS", "CUDA_GRAPH_EVENTS")
GPUS, CUDA_DEVICES = "TARGET_INFO_GPU", "TARGET_INFO_CUDA_DEVICE"
DIAGNOSTICS = "DIAGNOSTIC_EVENT"
GPU_WORK = {KERNEL: Kind.KERNEL, MEMCPY: Kind.MEMCPY, MEMSET: Kind.MEMSET, GRAPH_TRACE: Kind.GRAPH}
TABLES = (STRINGS, *GPU_WORK, RUNTIME, NVTX, OVERHEAD, *GRAPH_TABLES, GPUS, CUDA_DEVICES, DIAGNOSTICS)

# CUPTI's copy kinds. A transfer may also be to or from an array or managed memory.
HOST_TO_DEVICE, DEVICE_TO_HOST, HOST_TO_HOST = 1, 2, 9
UPLOADS, DOWNLOADS = (HOST_TO_DEVICE, 3, 11), (DEVICE_TO_HOST, 4, 12)
PAGEABLE = 0  # of memory kinds
# Of NVTX events.
PUSH_POP_TYPES, RANGE_TYPES, DOMAIN_TYPE = (59, 70), (59, 60, 70, 71), 75
DOMAIN_MASK = 0x3FFF
# Globs of the API's names, which begin with cu or cuda, and may end in a version.
LAUNCH_CALLS = ("cu*LaunchKernel*", "cu*LaunchCooperativeKernel*", "cu*GraphLaunch*", "cudaLaunch", "cudaLaunch_*")
BEGIN_CAPTURE, END_CAPTURE = "cu*StreamBeginCapture*", "cu*StreamEndCapture*"
LONGEST_CALL_NS = 0x7FFFFFFF


def shared_out(cores: int) -> list[tuple[str, ...]]:
    """TABLES in sets, for as many exports at once. Each export decodes the whole report, so more would be slower.

    Three tables are large: the calls, the ranges and the kernels.
    """
    apart = (RUNTIME, NVTX)[: cores - 1]
    return [tuple(table for table in TABLES if table not in apart), *((table,) for table in apart)]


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
